// A backend that takes a GPU's time and computes nothing. A model's answer is a made-up number that follows
// from its request, so that the output check still sees whether each answer reached the right client.
#pragma once

#include <vector>

#include "kernels/backend.hpp"
#include "models/model.hpp"

namespace hpinfer::rehearsal {

/// Each batch or step takes `batch_overhead_s` more than its ops do.
std::unique_ptr<kernels::Backend> open_paced(double batch_overhead_s);

/// In place of `engine::host_outputs`.
std::vector<float> made_up_outputs(const models::Model& model, std::span<const std::byte> sample);

}  // namespace hpinfer::rehearsal

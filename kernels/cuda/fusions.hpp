// Ways to run several ops together compete with the ops' own plans.
#pragma once

#include "kernels/cuda/context.hpp"

namespace hpinfer::kernels::cuda {

/// As `Backend::fuse`.
Launch fastest_fusion(const Fusion& fusion, Context& context, Stream& stream);

/// As `Backend::sub_batch_size`.
int fastest_sub_batch(const SubBatching& ops, Context& context, Stream& stream);

}  // namespace hpinfer::kernels::cuda

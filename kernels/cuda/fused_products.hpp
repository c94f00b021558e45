// Products of our own that also do the op after them, in registers. Their plans take the product's
// `Arguments`, but write where the later op does.
#pragma once

#include "kernels/cuda/output.hpp"
#include "kernels/cuda/paged.hpp"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// With a `GatedSilu`.
Candidates gated_product_plans(const ConvProblem& product, const Output& output, const DeviceInfo& gpu);

/// With `rotate_and_cache`. There are none unless whole heads turn by halves and have no norm, as in Llama.
Candidates rotated_product_plans(const ConvProblem& product, const Paged& paged, const DeviceInfo& gpu);

/// For checking those, in 16 bits: moves the step's turned queries and its cached keys and values back into
/// `rows` of Q, K and V, and leaves zeros.
void collect_rotated(const Paged& paged, void* rows, Stream& stream);

}  // namespace hpinfer::kernels::cuda

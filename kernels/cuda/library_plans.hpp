// The libraries' plans for products in 8 bits and for gated products, made whole with passes of our own.
#pragma once

#include "kernels/cuda/context.hpp"

namespace hpinfer::kernels::cuda {

/// In int8 a pass of ours finishes the sums. There are none for unsigned inputs, and in fp8 none with an
/// 8-bit residual.
Candidates cublas_products(const ConvProblem& problem, Cublas& cublas);

/// For inputs in 8 bits. Engines that are compiled for a shape serve each bucket in `runs_in_powers_of_two`.
Candidates cudnn_products(const ConvProblem& problem, Engines engines, Cudnn& cudnn);

/// The same, as one kernel. Where cuDNN has none, cuBLASLt computes the up values first.
Candidates cudnn_gated_products(const GatedProblem& problem, Engines engines, Context& context);

/// The `Scales::shift_sums` of a problem whose input is uint8, from its weights on the device.
SharedBuffer upload_shift_sums(const ConvProblem& problem, const Buffer& weights, Context& context);

}  // namespace hpinfer::kernels::cuda

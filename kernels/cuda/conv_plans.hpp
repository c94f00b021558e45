// Which plans compete for a convolution or matrix product.
#pragma once

#include <vector>

#include "kernels/cuda/context.hpp"

namespace hpinfer::kernels::cuda {

std::vector<Tier> conv_tiers(const ConvProblem& problem, Context& context);

/// The libraries' plans that fuse the gate. There are none for a few rows, nor in fp32.
Tier library_gated_plans(const GatedProblem& problem, Context& context);

}  // namespace hpinfer::kernels::cuda

// Which plans compete for a convolution or matrix product.
#pragma once

#include <vector>

#include "kernels/cuda/context.hpp"

namespace hpinfer::kernels::cuda {

std::vector<Tier> conv_tiers(const ConvProblem& problem, Context& context);

}  // namespace hpinfer::kernels::cuda

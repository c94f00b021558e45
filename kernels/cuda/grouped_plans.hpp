// Which plans compete for a grouped product.
#pragma once

#include <vector>

#include "kernels/cuda/context.hpp"
#include "kernels/cuda/experts_problem.hpp"

namespace hpinfer::kernels::cuda {

/// cuDNN's plans then need `ExpertsScratch::bytes_with_library`.
bool asks_cudnn(const GroupedProblem& problem, const Context& context);

std::vector<Tier> grouped_tiers(const GroupedProblem& problem, Context& context);

}  // namespace hpinfer::kernels::cuda

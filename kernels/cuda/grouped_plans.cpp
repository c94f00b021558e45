#include "kernels/cuda/grouped_plans.hpp"

#include <bit>
#include <functional>

#include "kernels/cuda/expert_kernels.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Up to here, the time goes into reading the weights.
bool has_few_picks(const GroupedProblem& problem) {
  return problem.expected_picks() <= std::int64_t{16} * problem.experts;
}

Tier own_grouped_plans(const GroupedProblem& problem, const Context& context) {
  std::vector<Tier> sources;
  if (has_few_picks(problem))
    sources.push_back(unless_disabled(Feature::few_rows, std::bind_front(grouped_few_rows_plans, problem)));
  if (context.device->info().compute_capability == 90)
    sources.push_back(
        unless_disabled(Feature::warpgroup_tiles, std::bind_front(grouped_warpgroup_tile_plans, problem)));
  sources.push_back(unless_disabled(Feature::warp_tiles, std::bind_front(grouped_warp_tile_plans, problem)));
  return merged(std::move(sources));
}

/// It would take fp32 as TF32. Before 9.21, in fp8, it computed only the first expert and reported no error.
bool cudnn_has_grouped_product(DataType type, const Context& context) {
  if (context.device->info().compute_capability < 80) return false;
  if (type == DataType::fp8) return context.cudnn->version() >= Version{9, 21, 0};
  return size_of(type) == 2 && context.cudnn->version() >= Version{9, 18, 0};
}

/// cuDNN compiles a kernel for each shape, so only some large buckets get it, but all of them from Blackwell
/// on, where our tiles lack the fastest instructions.
bool cudnn_may_win(const GroupedProblem& problem, const Context& context) {
  const bool wastes_little =
      context.cudnn->skips_unused_positions() || problem.most_picks() <= 2 * problem.expected_picks();
  return !has_few_picks(problem) && wastes_little &&
         (std::has_single_bit(static_cast<unsigned>(problem.rows)) ||
          context.device->info().compute_capability >= 100);
}

/// Puts our own passes around a library's product.
Candidate with_own_passes(Candidate candidate, const GroupedProblem& problem) {
  candidate.build = [build_bare = candidate.build, problem]() -> KernelPlan {
    return [multiply = build_bare(), problem](const Arguments& arguments, Stream& stream) {
      const GroupedProduct product(problem, arguments);
      const ExpertsScratch scratch(problem, arguments.operands.scratch);
      const Operands operands{.input = problem.gated() ? scratch.gathered : product.input,
                              .output = problem.gated() ? scratch.bare_sums : product.output,
                              .starts = product.starts,
                              .scratch = arguments.operands.scratch};
      if (problem.gated()) gather_picks(product, scratch.gathered, stream);
      multiply({arguments.shape, operands, product.expert_weights}, stream);
      if (problem.gated() || is_8_bit(problem.type)) finish_bare_sums(product, operands.output, stream);
    };
  };
  return candidate;
}

}  // namespace

bool asks_cudnn(const GroupedProblem& problem, const Context& context) {
  return cudnn_has_grouped_product(problem.type, context) && !is_disabled(Feature::cudnn_experts) &&
         (cudnn_may_win(problem, context) || own_grouped_plans(problem, context)().empty());
}

std::vector<Tier> grouped_tiers(const GroupedProblem& problem, Context& context) {
  const Tier cudnn = [problem, &context] {
    if (!asks_cudnn(problem, context)) return Candidates{};
    Candidates candidates = context.cudnn->grouped_product(problem);
    for (auto& candidate : candidates) candidate = with_own_passes(candidate, problem);
    return candidates;
  };
  return {merged({own_grouped_plans(problem, context), cudnn}),
          [problem] { return Candidates{grouped_plain_plan(problem)}; }};
}

}  // namespace hpinfer::kernels::cuda

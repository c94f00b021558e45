#include "kernels/cuda/conv_plans.hpp"

#include <bit>
#include <functional>

#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/tiles.hpp"

namespace hpinfer::kernels::cuda {
namespace {

Candidate direct_candidate(const ConvProblem& problem) {
  return {"own direct", [problem]() -> KernelPlan { return std::bind_front(convolve_directly, problem); }};
}

/// Completes plans for the bare problem with a pass of our own.
Candidates with_own_finish(Candidates candidates, const ConvProblem& problem) {
  for (auto& candidate : candidates) {
    candidate.name += " + own finish";
    candidate.build = [build_bare = candidate.build, problem]() -> KernelPlan {
      return [bare = build_bare(), problem](const Arguments& arguments, Stream& stream) {
        bare(arguments, stream);
        finish_conv(problem, arguments, stream);
      };
    };
  }
  return candidates;
}

Tier cudnn_plans(const ConvProblem& problem, Engines engines, Context& context) {
  return unless_disabled(Feature::cudnn_conv,
                         [&context, problem, engines] { return context.cudnn->conv(problem, engines); });
}

Tier cublas_plans(const ConvProblem& problem, Context& context) {
  return unless_disabled(Feature::cublaslt, [&context, problem] { return context.cublas->product(problem); });
}

Tier few_rows_tier(const ConvProblem& problem) {
  return unless_disabled(Feature::few_rows, std::bind_front(few_rows_plans, problem));
}

/// The plans that need no compiling.
Tier ready_plans(const ConvProblem& problem, Context& context) {
  std::vector<Tier> sources;
  if (problem.in_size > 1 || !problem.is_matrix_product() || is_disabled(Feature::cublaslt))
    sources.push_back(cudnn_plans(problem, Engines::precompiled, context));
  if (problem.is_matrix_product()) sources.push_back(cublas_plans(problem, context));
  return merged(std::move(sources));
}

/// From Blackwell on, the fastest convolutions may be those that cuDNN compiles, and our fp8 tiles use an
/// instruction that sm_100 emulates. Compiling for all of ResNet-50's buckets would take an hour, so only
/// a few large ones get it.
bool is_worth_compiling(const ConvProblem& problem, const Context& context) {
  return context.device->info().compute_capability >= 100 && problem.in_size > 1 && problem.samples >= 32 &&
         std::has_single_bit(static_cast<unsigned>(problem.samples));
}

/// cuBLASLt fuses nothing in int8, and takes no 8-bit residual.
std::vector<Tier> eight_bit_tiers(const ConvProblem& problem, Context& context) {
  std::vector<Tier> sources{few_rows_tier(problem)};
  if (context.device->info().compute_capability == 90)
    sources.push_back(
        unless_disabled(Feature::warpgroup_tiles, std::bind_front(warpgroup_tile_plans, problem)));
  if (problem.type == DataType::fp8) {
    if (problem.is_matrix_product() && !(problem.residual && is_8_bit(problem.residual_type)))
      sources.push_back(cublas_plans(problem, context));
    else if (is_worth_compiling(problem, context))
      sources.push_back(cudnn_plans(problem, Engines::compiled_at_run_time, context));
  }
  sources.push_back(unless_disabled(Feature::warp_tiles, std::bind_front(warp_tile_plans, problem)));
  return {merged(std::move(sources))};
}

Tier direct_tier(const ConvProblem& problem) {
  return [problem] { return Candidates{direct_candidate(problem)}; };
}

std::vector<Tier> wide_tiers(const ConvProblem& problem, Context& context) {
  Tier fused = merged({ready_plans(problem, context), few_rows_tier(problem)});
  // Such channel counts, as in BERT's head, misalign the rows that tensor cores work on. For others the
  // direct kernel is so slow that an error is better than a result.
  if (problem.in_channels % 8 != 0 || problem.out_channels % 8 != 0)
    fused = merged({fused, direct_tier(problem)});
  std::vector<Tier> tiers{fused, [problem, bare = ready_plans(problem.bare(), context)] {
                            return with_own_finish(bare(), problem);
                          }};
  if (!problem.is_matrix_product())
    tiers.push_back(cudnn_plans(problem, Engines::compiled_at_run_time, context));
  if (is_worth_compiling(problem, context)) return {merged(std::move(tiers))};
  return tiers;
}

}  // namespace

std::vector<Tier> conv_tiers(const ConvProblem& problem, Context& context) {
  std::vector<Tier> tiers =
      is_8_bit(problem.type) ? eight_bit_tiers(problem, context) : wide_tiers(problem, context);
  // With families switched off, the run is to go on at any speed.
  if (!disabled_features().empty()) tiers.push_back(direct_tier(problem));
  return tiers;
}

}  // namespace hpinfer::kernels::cuda

#include "kernels/cuda/conv_plans.hpp"

#include <bit>
#include <functional>

#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/library_plans.hpp"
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
  return unless_disabled(Feature::cublaslt,
                         [&context, problem] { return cublas_products(problem, *context.cublas); });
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

int capability_of(const Context& context) { return context.device->info().compute_capability; }

/// From Blackwell on, the fastest convolutions in 16 bits may be those that cuDNN compiles. They have
/// precompiled rivals, so only a few large buckets pay for that.
bool is_worth_compiling(const ConvProblem& problem, const Context& context) {
  return capability_of(context) >= 100 && problem.in_size > 1 && problem.samples >= 32 &&
         std::has_single_bit(static_cast<unsigned>(problem.samples));
}

/// The kinds of cuDNN's engines that may win in 8 bits or with a gate. Before Hopper those for any size are
/// all that it has, and on Hopper they lack the warpgroup instructions. A few rows only read the weights.
std::vector<Engines> compiled_engines_for(const ConvProblem& problem, const Context& context) {
  constexpr int few_rows = 16;
  const int capability = capability_of(context);
  if (capability < 80 || problem.out_pixels() <= few_rows || is_disabled(Feature::cudnn_conv)) return {};
  if (capability < 90) return {Engines::compiled_for_any_size};
  if (capability == 90) return {Engines::compiled_at_run_time};
  return {Engines::compiled_at_run_time, Engines::compiled_for_any_size};
}

/// Our warpgroup tiles use Hopper's fastest instructions, so nothing is compiled for it. Two of cuBLASLt's
/// integer products leave all tiles a place within the tuner's budget.
std::vector<Tier> hopper_sources(const ConvProblem& problem, Context& context) {
  std::vector<Tier> sources{
      unless_disabled(Feature::warpgroup_tiles, std::bind_front(warpgroup_tile_plans, problem))};
  if (!problem.is_matrix_product()) return sources;
  sources.emplace_back([all = cublas_plans(problem, context), type = problem.type] {
    Candidates candidates = all();
    if (type == DataType::int8 && candidates.size() > 2) candidates.resize(2);
    return candidates;
  });
  return sources;
}

std::vector<Tier> library_sources(const ConvProblem& problem, Context& context) {
  std::vector<Tier> sources;
  if (problem.is_matrix_product()) sources.push_back(cublas_plans(problem, context));
  for (const Engines engines : compiled_engines_for(problem, context))
    sources.emplace_back([=, &context] { return cudnn_products(problem, engines, *context.cudnn); });
  return sources;
}

std::vector<Tier> eight_bit_tiers(const ConvProblem& problem, Context& context) {
  std::vector<Tier> sources =
      capability_of(context) == 90 ? hopper_sources(problem, context) : library_sources(problem, context);
  sources.insert(sources.begin(), few_rows_tier(problem));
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

Tier library_gated_plans(const GatedProblem& problem, Context& context) {
  std::vector<Tier> sources;
  // cuBLASLt counts on the second half of the weights beginning at a multiple of 256 bytes.
  const bool is_aligned = problem.width() % 16 == 0 && problem.product.in_channels % 16 == 0;
  if (is_aligned && problem.product.type != DataType::fp32) {
    for (const Engines engines : compiled_engines_for(problem.product, context))
      sources.emplace_back([=, &context] { return cudnn_gated_products(problem, engines, context); });
  }
  return merged(std::move(sources));
}

}  // namespace hpinfer::kernels::cuda

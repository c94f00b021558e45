#include "kernels/cuda/fusions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kernels/cuda/conv_layer.hpp"
#include "kernels/cuda/conv_plans.hpp"
#include "kernels/cuda/fused_products.hpp"
#include "kernels/cuda/gated_problem.hpp"
#include "kernels/op_costs.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Two right ways differ by a part of a rounding in each tensor. Tensor cores keep few bits of a sum in fp8,
/// so many roundings fall otherwise.
double fusion_tolerance(const Formats& formats) {
  return formats.any_narrow() || formats.fp8_cache || formats.wide == DataType::bf16 ? 0.055 : 0.005;
}

/// A sub-batch may get other plans than the batch, and each has been checked by itself. Over a dozen layers
/// in 8 bits their roundings part ways, so this check is for the addresses.
constexpr double sub_batch_tolerance = 0.25;

KernelPlan plan_of(Launch launch) {
  return [launch = std::move(launch)](const Arguments& /*unused*/, Stream& stream) { launch(stream); };
}

/// The name of the fastest way that writes what `usual` does. `trial` needs no `expect`.
std::string fastest_way(const std::string& key, const Candidate& usual, const Candidates& rivals, Trial trial,
                        Context& context, Stream& stream) {
  const Arguments arguments = trial.checked = trial.timed;
  KernelPlan usual_plan;
  trial.expect = [&, output = trial.output, collect = trial.collect](float* values, Stream& on) {
    usual_plan = usual.build();
    usual_plan(arguments, on);
    if (collect) collect(on);
    sample_spots(output, values, on);
  };
  GpuPlanTimer timer(std::move(trial), context.instruments, stream);
  std::string name = context.tuner.challenge(key, usual, rivals, timer);
  // A dropped rival may have run last, and the next op is tuned on this output.
  if (usual_plan) usual_plan(arguments, stream);
  return name;
}

class FusionContest {
 public:
  FusionContest(const Fusion& fusion, Context& context, Stream& stream)
      : fusion_(fusion), ops_(fusion.ops), context_(context), stream_(stream) {}

  Launch pooled_stem() const {
    if (!is_enabled(UnprovenKernel::pooled_stem)) return {};
    const FusedOp& first = ops_.front();
    const Operands ends{.input = first.operands.input, .output = ops_.back().operands.output};
    const PooledStem stem{
        &std::get<ImageConv>(*first.op),
        dynamic_cast<const ImageConvLayer&>(*first.layer).folded_conv().wired(fusion_.shape, ends),
        1 / first.formats.input.scale};
    return winner("pooled " + stem.folded.problem.key(), one_by_one(), pooled_stem_plans(stem, gpu()),
                  trial());
  }

  Launch bottleneck() const {
    if (!is_enabled(UnprovenKernel::bottleneck)) return {};
    const std::size_t first = ops_.size() - 3;
    const Bottleneck block{first > 0 ? std::optional(wired(0)) : std::nullopt, wired(first), wired(first + 1),
                           wired(first + 2)};
    return winner("bottleneck from " + block.reduce.problem.key(), one_by_one(),
                  bottleneck_plans(block, gpu()), trial());
  }

  Launch gated_product() const {
    const WiredConv product = wired(0);
    const FusedOp& gate = ops_.back();
    const GatedProblem problem{product.problem, gate.formats.output.type};
    Candidates rivals;
    if (!product.problem.bias)
      rivals = context_.tuner.shared(problem.key(), library_gated_plans(problem, context_));
    if (is_enabled(UnprovenKernel::gated_product)) {
      std::ranges::move(gated_product_plans(product.problem, Output::of(gate.formats, gate.operands), gpu()),
                        std::back_inserter(rivals));
    }
    if (rivals.empty()) return {};
    Trial gated = product_trial(product, trial().output);
    gated.timed.operands.output = gate.operands.output;
    gated.timed.operands.wide_output = product.arguments.operands.output;
    gated.timed.scales = conv_layer(0).scales_with(gate.formats.output);
    return winner(problem.key(), product_then(product, prepared(gate)), rivals, gated);
  }

  /// The attention that follows is the same either way, and so takes no part in the contest.
  Launch rotated_product() const {
    if (!is_enabled(UnprovenKernel::rotated_product)) return {};
    const WiredConv product = wired(0);
    const Paged paged = paged_of(*ops_.back().layer, fusion_.shape, ops_.back().operands);
    void* const rows = product.arguments.operands.output;
    Trial rotated = product_trial(product, {rows, paged.type, product.problem.outputs()});
    rotated.collect = std::bind_front(collect_rotated, paged, rows);
    const std::string key =
        fmt::format("rotated {} heads {}+2x{} cache {} {}", fusion_.shape.longest == 1 ? "decode" : "prefill",
                    paged.heads, paged.kv_heads, name_of(paged.cache_type), product.problem.key());
    const Launch fused = winner(key, product_then(product, std::bind_front(rotate_and_cache, paged)),
                                rotated_product_plans(product.problem, paged, gpu()), rotated);
    if (fused) return in_turn({fused, std::bind_front(attend_cached, paged)});
    // The contest may have left the queries where the output was.
    const Launch attention = prepared(ops_.back());
    attention(stream_);
    return {};
  }

 private:
  static constexpr const char* apart = "apart";

  [[nodiscard]] const DeviceInfo& gpu() const { return context_.device->info(); }
  [[nodiscard]] ConvLayer& conv_layer(std::size_t op) const {
    return dynamic_cast<ConvLayer&>(*ops_[op].layer);
  }
  [[nodiscard]] WiredConv wired(std::size_t op) const {
    return conv_layer(op).wired(fusion_.shape, ops_[op].operands);
  }
  [[nodiscard]] Launch prepared(const FusedOp& op) const {
    return op.layer->prepare(fusion_.shape, op.operands, stream_);
  }

  [[nodiscard]] Candidate one_by_one() const {
    return {apart, [this] {
              std::vector<Launch> steps;
              steps.reserve(ops_.size());
              for (const FusedOp& op : ops_) steps.push_back(prepared(op));
              return plan_of(in_turn(std::move(steps)));
            }};
  }

  /// It takes the weights that it is given, so that it is timed as its rivals are.
  [[nodiscard]] Candidate product_then(const WiredConv& product, Launch rest) const {
    return ready_plan(apart, [plan = conv_layer(0).plan(product, stream_), own = product.arguments,
                              rest = std::move(rest)](const Arguments& given, Stream& stream) {
      Arguments arguments = own;
      arguments.weight = given.weight;
      plan(arguments, stream);
      rest(stream);
    });
  }

  /// Of the last op's output.
  [[nodiscard]] Trial trial() const {
    const FusedOp& last = ops_.back();
    return {.output = {last.operands.output, last.formats.output.type,
                       fusion_.shape.rows * op_cost(*last.op).outputs},
            .overall_tolerance = fusion_tolerance(last.formats)};
  }

  [[nodiscard]] Trial product_trial(const WiredConv& product, const Elements& output) const {
    return {.timed = product.arguments,
            .output = output,
            .timed_weights = conv_layer(0).timed_weights(product.problem),
            .overall_tolerance = fusion_tolerance(ops_.back().formats)};
  }

  [[nodiscard]] Launch winner(const std::string& key, const Candidate& usual, const Candidates& rivals,
                              const Trial& trial) const {
    const std::string name = fastest_way(key, usual, rivals, trial, context_, stream_);
    if (name == apart) return {};
    try {
      return std::bind_front(std::ranges::find(rivals, name, &Candidate::name)->build(), trial.timed);
    } catch (const Unfit&) {
      // The entry came from a cache or another rank. A plan that wins here has been built.
      context_.tuner.table().erase(key);
      return winner(key, usual, rivals, trial);
    }
  }

  const Fusion& fusion_;
  const std::vector<FusedOp>& ops_;
  Context& context_;
  Stream& stream_;
};

}  // namespace

Launch fastest_fusion(const Fusion& fusion, Context& context, Stream& stream) {
  const FusionContest contest(fusion, context, stream);
  switch (fusion.kind) {
    case FusionKind::pooled_stem:
      return contest.pooled_stem();
    case FusionKind::bottleneck:
      return contest.bottleneck();
    case FusionKind::gated_product:
      return contest.gated_product();
    case FusionKind::rotated_product:
      return contest.rotated_product();
  }
  throw std::invalid_argument("an unknown kind of fusion");
}

int fastest_sub_batch(const SubBatching& ops, Context& context, Stream& stream) {
  if (is_disabled(Feature::sub_batches)) return ops.samples;
  const auto way = [&](int size) {
    return Candidate{fmt::format("{} at a time", size), [&ops, size] { return plan_of(ops.prepare(size)); }};
  };
  Candidates rivals;
  std::ranges::transform(ops.sizes, std::back_inserter(rivals), way);
  const Trial trial{.output = {ops.output, ops.formats.output.type, ops.outputs},
                    .overall_tolerance = sub_batch_tolerance};
  const std::string name = fastest_way(ops.key + processors_suffix(context.processors), way(ops.samples),
                                       rivals, trial, context, stream);
  const auto chosen = std::ranges::find(rivals, name, &Candidate::name);
  return chosen == rivals.end() ? ops.samples : ops.sizes[chosen - rivals.begin()];
}

}  // namespace hpinfer::kernels::cuda

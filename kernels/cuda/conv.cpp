// Conv, ImageConv and Linear: which plans compete for each, and how they are checked.
#include <bit>
#include <functional>

#include "kernels/cuda/context.hpp"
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

std::vector<Tier> conv_tiers(const ConvProblem& problem, Context& context) {
  std::vector<Tier> tiers =
      is_8_bit(problem.type) ? eight_bit_tiers(problem, context) : wide_tiers(problem, context);
  // With families switched off, the run is to go on at any speed.
  if (!disabled_features().empty()) tiers.push_back(direct_tier(problem));
  return tiers;
}

std::vector<const void*> timed_weights(const ConvProblem& problem, const Context& context) {
  constexpr std::int64_t most_rows = 256;
  if (problem.out_pixels() > most_rows) return {};
  return context.cold_weights(problem.type, problem.weights(), problem.weights() * size_of(problem.type));
}

template <class ConvOrLinear>
class ConvLayer final : public Layer {
 public:
  ConvLayer(const ConvOrLinear& op, const Formats& formats, Context& context)
      : op_(op), formats_(formats), context_(context) {
    const ConvProblem p = problem({});
    if (is_8_bit(p.type))
      upload_scaled(p);
    else
      weight_ = context.uploader.upload(op.weight, p.weights(), p.type);
    bias_ = context.uploader.upload(op.bias, p.bias ? p.out_channels : 0, p.bias_type());
    context.weights[{p.type, p.weights()}].emplace_back(weight_);
  }

  [[nodiscard]] ConvProblem problem(const Shape& shape) const {
    ConvProblem result = problem_of(op_, formats_, shape);
    result.processors = context_.processors;
    return result;
  }

  std::size_t scratch_bytes(const Shape& /*shape*/) const override { return workspace_bytes; }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    const ConvProblem p = problem(shape);
    const Arguments arguments{shape, operands, weight_->data(), bias_->data(), scales_};
    GpuPlanTimer timer(
        {.timed = arguments,
         .checked = arguments,
         .output = {operands.output, p.output_type, p.outputs()},
         .precision = p.type,
         .expect = [&](float* values, Stream& on) { convolve_at_spots(p, arguments, values, on); },
         .timed_weights = timed_weights(p, context_)},
        context_.instruments, stream);
    const KernelPlan plan = context_.tuner.choose(p.key(), conv_tiers(p, context_), timer);
    return [plan, arguments](Stream& on) { plan(arguments, on); };
  }

 private:
  void upload_scaled(const ConvProblem& p) {
    auto [elements, sums] = context_.uploader.upload_scaled(op_.weight, p.out_channels, weight_type(p.type));
    for (float& scale : sums) scale *= formats_.input.scale;
    sums.push_back(1 / formats_.output.scale);
    weight_ = elements;
    sum_scales_ = context_.uploader.upload(sums);
    scales_ = {sum_scales_->template as<float>(), sums.front(), formats_.residual.scale, sums.back()};
  }

  ConvOrLinear op_;
  Formats formats_;
  Context& context_;
  SharedBuffer weight_;
  SharedBuffer bias_;
  SharedBuffer sum_scales_;
  Scales scales_;
};

/// The folded images lie in the scratch memory, after the workspace.
class ImageConvLayer final : public Layer {
 public:
  ImageConvLayer(const ImageConv& op, const Formats& formats, Context& context)
      : op_(op), pixels_(formats.wide), conv_(folded(op, formats.input.type), formats, context) {
    pixels_.output = formats.input;
  }

  std::size_t scratch_bytes(const Shape& shape) const override {
    const ConvProblem p = conv_.problem(shape);
    return workspace_bytes + size_of(p.type) * p.samples * p.in_size * p.in_size * p.in_channels;
  }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    void* folded_images = static_cast<std::byte*>(operands.scratch) + workspace_bytes;
    const auto fold = [this, problem = conv_.problem(shape), images = operands.input,
                       to = Output::of(pixels_, {.output = folded_images})](Stream& on) {
      fold_images(op_, problem, images, to, on);
    };
    fold(stream);
    Operands after_folding = operands;
    after_folding.input = folded_images;
    return [fold, conv = conv_.prepare(shape, after_folding, stream)](Stream& on) {
      fold(on);
      conv(on);
    };
  }

 private:
  ImageConv op_;
  Formats pixels_;  ///< of the folding
  ConvLayer<Conv> conv_;
};

}  // namespace

std::unique_ptr<Layer> load_layer(const Conv& op, const Formats& formats, Context& context) {
  return std::make_unique<ConvLayer<Conv>>(op, formats, context);
}

std::unique_ptr<Layer> load_layer(const Linear& op, const Formats& formats, Context& context) {
  return std::make_unique<ConvLayer<Linear>>(op, formats, context);
}

std::unique_ptr<Layer> load_layer(const ImageConv& op, const Formats& formats, Context& context) {
  return std::make_unique<ImageConvLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda

// The layers of Conv, ImageConv and Linear, and how their plans are checked.
#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/conv_layer.hpp"
#include "kernels/cuda/conv_plans.hpp"
#include "kernels/cuda/library_plans.hpp"

namespace hpinfer::kernels::cuda {
namespace {

template <class ConvOrLinear>
ConvLayer conv_layer_of(const ConvOrLinear& op, const Formats& formats, Context& context) {
  return {problem_of(op, formats, {}), op.weight, op.bias, formats, context};
}

}  // namespace

ConvLayer::ConvLayer(const ConvProblem& problem, const Weights& weight, const Weights& bias,
                     const Formats& formats, Context& context)
    : unshaped_(problem), context_(context), residual_scale_(formats.residual.scale) {
  if (is_8_bit(problem.type)) {
    auto [elements, scales] =
        context.uploader.upload_scaled(weight, problem.out_channels, weight_type(problem.type));
    for (float& scale : scales) scale *= formats.input.scale;
    weight_ = elements;
    sum_scales_ = std::move(scales);
    if (problem.type == DataType::uint8) shift_sums_ = upload_shift_sums(problem, *weight_, context);
  } else {
    weight_ = context.uploader.upload(weight, problem.weights(), problem.type);
  }
  scales_ = scales_with(formats.output);
  bias_ = context.uploader.upload(bias, problem.bias ? problem.out_channels : 0, problem.bias_type());
  context.weights[{problem.type, problem.weights()}].emplace_back(weight_);
}

Scales ConvLayer::scales_with(const Format& output) {
  if (sum_scales_.empty()) return {};
  const float factor = 1 / output.scale;
  SharedBuffer& uploaded = uploaded_scales_[factor];
  if (!uploaded) {
    std::vector<float> all = sum_scales_;
    all.push_back(factor);
    uploaded = context_.uploader.upload(all);
  }
  return {uploaded->as<float>(), sum_scales_.front(), residual_scale_, factor,
          shift_sums_ ? shift_sums_->as<float>() : nullptr};
}

WiredConv ConvLayer::wired(const Shape& shape, const Operands& operands) const {
  ConvProblem problem = unshaped_;
  problem.samples = shape.rows;
  problem.processors = context_.processors;
  return {problem, {shape, operands, weight_->data(), bias_->data(), scales_}};
}

std::vector<const void*> ConvLayer::timed_weights(const ConvProblem& problem) const {
  constexpr std::int64_t most_rows = 256;
  if (problem.out_pixels() > most_rows) return {};
  return context_.cold_weights(problem.type, problem.weights(), problem.weights() * size_of(problem.type));
}

KernelPlan ConvLayer::plan(const WiredConv& conv, Stream& stream) const {
  const ConvProblem& p = conv.problem;
  GpuPlanTimer timer(
      {.timed = conv.arguments,
       .checked = conv.arguments,
       .output = {conv.arguments.operands.output, p.output_type, p.outputs()},
       .precision = p.type,
       .expect = [&](float* values, Stream& on) { convolve_at_spots(p, conv.arguments, values, on); },
       .timed_weights = timed_weights(p)},
      context_.instruments, stream);
  return context_.tuner.choose(p.key(), conv_tiers(p, context_), timer);
}

Launch ConvLayer::prepare(const Shape& shape, const Operands& operands, Stream& stream) {
  const WiredConv conv = wired(shape, operands);
  return std::bind_front(plan(conv, stream), conv.arguments);
}

ImageConvLayer::ImageConvLayer(const ImageConv& op, const Formats& formats, Context& context)
    : op_(op), pixels_(formats.wide), conv_(conv_layer_of(folded(op, formats.input.type), formats, context)) {
  pixels_.output = formats.input;
}

std::size_t ImageConvLayer::scratch_bytes(const Shape& shape) const {
  const ConvProblem p = conv_.wired(shape, {}).problem;
  return workspace_bytes + size_of(p.type) * p.samples * p.in_size * p.in_size * p.in_channels;
}

Launch ImageConvLayer::prepare(const Shape& shape, const Operands& operands, Stream& stream) {
  void* folded_images = static_cast<std::byte*>(operands.scratch) + workspace_bytes;
  const auto fold = [this, problem = conv_.wired(shape, {}).problem, images = operands.input,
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

std::unique_ptr<Layer> load_layer(const Conv& op, const Formats& formats, Context& context) {
  return std::make_unique<ConvLayer>(conv_layer_of(op, formats, context));
}

std::unique_ptr<Layer> load_layer(const Linear& op, const Formats& formats, Context& context) {
  return std::make_unique<ConvLayer>(conv_layer_of(op, formats, context));
}

std::unique_ptr<Layer> load_layer(const ImageConv& op, const Formats& formats, Context& context) {
  return std::make_unique<ImageConvLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda

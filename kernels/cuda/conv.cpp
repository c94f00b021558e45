// The layers of Conv, ImageConv and Linear, and how their plans are checked.
#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/conv_plans.hpp"
#include "kernels/cuda/library_plans.hpp"

namespace hpinfer::kernels::cuda {
namespace {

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
    if (p.type != DataType::uint8) return;
    shift_sums_ = upload_shift_sums(p, *weight_, context_);
    scales_.shift_sums = shift_sums_->template as<float>();
  }

  ConvOrLinear op_;
  Formats formats_;
  Context& context_;
  SharedBuffer weight_;
  SharedBuffer bias_;
  SharedBuffer sum_scales_;
  SharedBuffer shift_sums_;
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

#include "kernels/cpu/primitive.hpp"
#include "kernels/op_costs.hpp"

namespace hpinfer::kernels::cpu {
namespace {

class ConvLayer final : public PackedLayer {
 public:
  ConvLayer(const Conv& op, const Context& context) : PackedLayer(context), op_(op) {
    pack(op, {op.out_channels, op.in_channels, op.kernel, op.kernel}, Tag::ohwi, 0,
         {.samples = 8, .rows = 8});
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    Launch convolve = PackedLayer::prepare(shape, operands, stream);
    if (!adds_in_place() || operands.residual == operands.output) return convolve;
    const std::size_t bytes = shape.samples * op_cost(op_).outputs * size_of(formats().output.type);
    return [=](Stream& target) {
      target.copy(operands.output, operands.residual, bytes);
      convolve(target);
    };
  }

 private:
  [[nodiscard]] dnnl::primitive_desc describe_with(const Shape& shape, const Layout& weights) const override {
    const Layout input =
        layout({shape.samples, op_.in_channels, op_.in_size, op_.in_size}, formats().input, Tag::nhwc);
    const dnnl::memory::dims output{shape.samples, op_.out_channels, op_.out_size(), op_.out_size()};
    const Layout bias = op_.bias.count == 0 ? Layout() : layout({op_.out_channels}, DataType::fp32, Tag::a);
    const dnnl::memory::dims padding{op_.padding, op_.padding};
    return dnnl::convolution_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, input, weights,
        bias, layout(output, formats().output, Tag::nhwc), {op_.stride, op_.stride}, padding, padding,
        epilogue(output, Tag::nhwc), /*allow_empty=*/true);
  }

  Conv op_;
};

}  // namespace

std::unique_ptr<Layer> load(const Conv& op, const Context& context) {
  return std::make_unique<ConvLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

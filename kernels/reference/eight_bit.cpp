// 8 bits in fp32 arithmetic: the inputs are widened, the op runs as ever, and its output is rounded.
#include <algorithm>
#include <utility>

#include "kernels/conversion.hpp"
#include "kernels/op_costs.hpp"
#include "kernels/reference/layers.hpp"

namespace hpinfer::kernels::reference {
namespace {

class EightBitLayer final : public Layer {
 public:
  EightBitLayer(std::unique_ptr<Layer> wide, const Op& op, const Formats& formats)
      : wide_(std::move(wide)),
        formats_(formats),
        inputs_(formats.input.narrow() ? op_cost(op).inputs : 0),
        residuals_(formats.residual.narrow() ? op_cost(op).outputs : 0),
        outputs_(formats.output.narrow() ? op_cost(op).outputs : 0) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return bytes(shape, inputs_) + bytes(shape, residuals_) + bytes(shape, outputs_) +
           wide_->scratch_bytes(shape);
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    auto* free = static_cast<std::byte*>(operands.scratch);
    const auto take = [&](std::int64_t per_row) {
      return std::span(reinterpret_cast<float*>(std::exchange(free, free + bytes(shape, per_row))),
                       shape.rows * per_row);
    };
    const std::span input = take(inputs_);
    const std::span residual = take(residuals_);
    const std::span output = take(outputs_);
    Operands staged = operands;
    staged.scratch = free;
    if (!input.empty()) staged.input = input.data();
    if (!residual.empty()) staged.residual = residual.data();
    if (!output.empty()) staged.output = output.data();

    const Launch before = on_host([=, this] {
      widen(operands.input, formats_.input, input);
      widen(operands.residual, formats_.residual, residual);
      std::ranges::fill(output, 0);
    });
    const Launch after = on_host([=, this] {
      narrow(output, formats_.output, operands.output);
      if (formats_.wide_copy) narrow(output, formats_.wide, operands.wide_output);
    });
    return [before, op = wide_->prepare(shape, staged, stream), after](Stream& target) {
      before(target);
      op(target);
      after(target);
    };
  }

 private:
  static std::size_t bytes(const Shape& shape, std::int64_t per_row) {
    return aligned(shape.rows * per_row * sizeof(float));
  }

  std::unique_ptr<Layer> wide_;
  Formats formats_;
  // The elements in a row of each tensor that has 8 bits; else 0.
  std::int64_t inputs_;
  std::int64_t residuals_;
  std::int64_t outputs_;
};

}  // namespace

std::unique_ptr<Layer> in_formats(std::unique_ptr<Layer> wide, const Op& op, const Formats& formats) {
  return std::make_unique<EightBitLayer>(std::move(wide), op, formats);
}

}  // namespace hpinfer::kernels::reference

// oneDNN packs the weights and multiplies many rows. A few rows go through our own kernel, on the same copy.
#include <algorithm>

#include "kernels/cpu/panel_kernel.hpp"
#include "kernels/cpu/primitive.hpp"
#include "kernels/host/activation.hpp"
#include "kernels/host/host_device.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"

namespace hpinfer::kernels::cpu {
namespace {

constexpr std::int64_t tasks_per_thread = 4;

class LinearLayer final : public PackedLayer {
 public:
  LinearLayer(const Linear& op, const Context& context)
      : PackedLayer(context),
        op_(op),
        output_(op.fp32_output ? DataType::fp32 : formats().output),
        depth_(op.in_features * size_of(formats().input.type) / sizeof(std::uint32_t)),
        bias_(read_weights(op.bias)) {
    pack(op, {op.in_features, op.out_features}, Tag::ba, 1, {.samples = 1, .rows = 256});
    panels_ = find_panel_kernel(packed().get_desc(), formats().input.type);
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    if (shape.rows > panels_.most_rows) return PackedLayer::prepare(shape, operands, stream);
    const auto* weights = static_cast<const std::uint32_t*>(packed().get_data_handle());
    return on_host([this, weights, rows = shape.rows, operands] { run_few(weights, rows, operands); });
  }

 private:
  void run_few(const std::uint32_t* weights, int rows, const Operands& operands) const {
    const std::int64_t panels = (op_.out_features + panels_.columns - 1) / panels_.columns;
    const std::int64_t tasks = std::min(panels, threads() * tasks_per_thread);
    const auto panel_at = [&](std::int64_t panel) { return weights + panel * panels_.columns * depth_; };
    host::parallel_for(tasks, [&](std::int64_t task) {
      alignas(64) std::array<PanelRow, most_panel_rows> storage;
      const std::span sums(storage.data(), rows);
      for (std::int64_t panel = panels * task / tasks; panel < panels * (task + 1) / tasks; ++panel) {
        panels_.product(static_cast<const std::uint32_t*>(operands.input),
                        {panel_at(panel), panel_at(std::min(panel + 1, panels - 1)), depth_}, sums);
        for (int row = 0; row < rows; ++row) finish(sums[row], row, panel * panels_.columns, operands);
      }
    });
  }

  void finish(PanelRow& sums, std::int64_t row, std::int64_t left, const Operands& operands) const {
    const std::span values(sums.data(), std::min(panels_.columns, op_.out_features - left));
    const std::int64_t at = row * op_.out_features + left;
    const auto add = [&](const float* terms) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += terms[i];
    };
    if (!sum_scales().empty())
      for (std::size_t i = 0; i < values.size(); ++i) values[i] *= sum_scales()[left + i];
    if (!bias_.empty()) add(&bias_[left]);
    if (op_.residual) {
      const Format& format = formats().residual;
      PanelRow residual;
      widen(static_cast<const std::byte*>(operands.residual) + at * size_of(format.type), format,
            {residual.data(), values.size()});
      add(residual.data());
    }
    if (op_.activation != Activation::none)
      for (float& value : values) value = host::activate(value, op_.activation);
    narrow(values, output_, static_cast<std::byte*>(operands.output) + at * size_of(output_.type));
  }

  [[nodiscard]] dnnl::primitive_desc describe_with(const Shape& shape, const Layout& weights) const override {
    const Layout input = layout({shape.rows, op_.in_features}, formats().input, Tag::ab);
    const Layout bias = bias_.empty() ? Layout() : layout({1, op_.out_features}, DataType::fp32, Tag::ab);
    const dnnl::memory::dims output{shape.rows, op_.out_features};
    return dnnl::matmul::primitive_desc(engine(), input, weights, bias, layout(output, output_, Tag::ab),
                                        epilogue(output, Tag::ab), /*allow_empty=*/true);
  }

  Linear op_;
  Format output_;
  std::int64_t depth_;  ///< of a row of the input, in words
  std::vector<float> bias_;
  PanelKernel panels_;
};

}  // namespace

std::unique_ptr<Layer> load(const Linear& op, const Context& context) {
  return std::make_unique<LinearLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

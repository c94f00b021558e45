// oneDNN packs the weights and multiplies many rows. A few rows go through our own kernel, on the same copy.
#include <algorithm>

#include "kernels/cpu/panel_product.hpp"
#include "kernels/cpu/primitive.hpp"
#include "kernels/host/activation.hpp"
#include "kernels/host/host_device.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"

namespace hpinfer::kernels::cpu {
namespace {

/// With more, arithmetic is the limit, and oneDNN is faster.
constexpr int few_rows = 12;
constexpr int few_rows_beside_amx = 4;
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
    const bool narrow = formats().input.narrow();
    if (packed_in_panels(narrow ? Tag::BA16a64b4a : Tag::BA16a64b2a)) panel_columns_ = most_panel_columns;
    if (packed_in_panels(narrow ? Tag::BA16a32b4a : Tag::BA16a32b2a)) panel_columns_ = amx_panel_columns;
    if (panel_columns_ > 0) product_ = find_panel_product(formats().input.type, panel_columns_);
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    const int most_rows = panel_columns_ == amx_panel_columns ? few_rows_beside_amx : few_rows;
    if (shape.rows > most_rows || product_ == nullptr) return PackedLayer::prepare(shape, operands, stream);
    const auto* weights = static_cast<const std::uint32_t*>(packed().get_data_handle());
    return on_host([this, weights, rows = shape.rows, operands] { run_few(weights, rows, operands); });
  }

 private:
  /// In int8 a correction follows the panels, so the layouts are compared by their parts.
  [[nodiscard]] bool packed_in_panels(Tag tag) const {
    const Format& input = formats().input;
    const Layout panels = layout({op_.in_features, op_.out_features}, input.type, tag);
    const Layout actual = packed().get_desc();
    return op_.in_features * size_of(input.type) % (panel_depth_step * sizeof(std::uint32_t)) == 0 &&
           actual.get_strides() == panels.get_strides() &&
           actual.get_inner_blks() == panels.get_inner_blks() &&
           actual.get_inner_idxs() == panels.get_inner_idxs();
  }

  void run_few(const std::uint32_t* weights, int rows, const Operands& operands) const {
    const std::int64_t panels = (op_.out_features + panel_columns_ - 1) / panel_columns_;
    const std::int64_t tasks = std::min(panels, threads() * tasks_per_thread);
    const auto panel_at = [&](std::int64_t panel) { return weights + panel * panel_columns_ * depth_; };
    host::parallel_for(tasks, [&](std::int64_t task) {
      alignas(64) std::array<PanelRow, few_rows> storage;
      const std::span sums(storage.data(), rows);
      for (std::int64_t panel = panels * task / tasks; panel < panels * (task + 1) / tasks; ++panel) {
        product_(static_cast<const std::uint32_t*>(operands.input),
                 {panel_at(panel), panel_at(std::min(panel + 1, panels - 1)), depth_}, sums);
        for (int row = 0; row < rows; ++row) finish(sums[row], row, panel * panel_columns_, operands);
      }
    });
  }

  void finish(PanelRow& sums, std::int64_t row, std::int64_t left, const Operands& operands) const {
    const std::span values(sums.data(), std::min(panel_columns_, op_.out_features - left));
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
  std::int64_t panel_columns_ = 0;
  PanelProduct product_ = nullptr;
};

}  // namespace

std::unique_ptr<Layer> load(const Linear& op, const Context& context) {
  return std::make_unique<LinearLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

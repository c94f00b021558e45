#include <stdexcept>
#include <variant>

#include "kernels/host/thread_count.hpp"
#include "kernels/host/weight_scaling.hpp"
#include "kernels/reference/layers.hpp"

namespace hpinfer::kernels {
namespace {

class ReferenceBackend final : public host::HostBackend {
 public:
  using HostBackend::HostBackend;

  [[nodiscard]] std::vector<DataType> precisions() const override {
    return {DataType::fp32, DataType::fp8, DataType::int8};
  }
  [[nodiscard]] std::map<std::string, std::string> libraries() const override { return {}; }

  [[nodiscard]] std::unique_ptr<Layer> load(const Op& op, const Formats& formats) override {
    if (formats.wide != DataType::fp32) throw std::invalid_argument("the reference backend has no 16 bits");
    const host::ThreadCount threads(device().info().processors);
    return std::visit([&](const auto& kind) { return load_in(kind, formats); }, op);
  }

 private:
  // The rows of these three carry their own scales.
  static std::unique_ptr<Layer> load_in(const Route& op, const Formats& formats) {
    return host::load(op, formats);
  }
  static std::unique_ptr<Layer> load_in(const Experts& op, const Formats& formats) {
    return reference::load(op, formats.input.type);
  }
  std::unique_ptr<Layer> load_in(const Exchange& op, const Formats& formats) {
    return load_alone(op, formats.output.type, device());
  }

  template <class Kind>
  std::unique_ptr<Layer> load_in(const Kind& op, const Formats& formats) {
    const Format& input = formats.input;
    const Kind held =
        input.narrow() ? std::get<Kind>(host::with_rounded_weights(op, weight_type(input.type))) : op;
    std::unique_ptr<Layer> layer;
    if constexpr (std::is_same_v<Kind, ImageConv>) {
      layer = reference::load(held, input);
    } else if constexpr (std::is_same_v<Kind, PagedAttention>) {
      layer = reference::load(held, formats.fp8_cache);
    } else {
      layer = load_op(held);
    }
    return formats.any_narrow() ? reference::in_formats(std::move(layer), op, formats) : std::move(layer);
  }

  static std::unique_ptr<Layer> load_op(const Collect& op) { return host::load(op, DataType::fp32); }
  std::unique_ptr<Layer> load_op(const Embed& op) { return host::load(op, DataType::fp32, device()); }
  static std::unique_ptr<Layer> load_op(const LastRows& op) { return host::load(op, DataType::fp32); }
  std::unique_ptr<Layer> load_op(const Copy& op) { return host::load(op, device()); }
  std::unique_ptr<Layer> load_op(const auto& op) { return reference::load(op); }
};

}  // namespace

std::unique_ptr<Backend> open_reference(int threads) { return std::make_unique<ReferenceBackend>(threads); }

}  // namespace hpinfer::kernels

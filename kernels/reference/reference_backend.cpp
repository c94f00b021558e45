#include <stdexcept>
#include <variant>

#include "kernels/host/thread_count.hpp"
#include "kernels/host/weight_scaling.hpp"
#include "kernels/op_costs.hpp"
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
    const Format& input = formats.input;
    auto layer =
        load_wide(input.narrow() ? host::with_rounded_weights(op, weight_type(input.type)) : op, input);
    return formats.any_narrow() ? reference::in_formats(std::move(layer), op, formats) : std::move(layer);
  }

 private:
  std::unique_ptr<Layer> load_wide(const Op& op, const Format& input) {
    return std::visit(Overloaded{[&](const ImageConv& stem) { return reference::load(stem, input); },
                                 [&](const auto& other) { return load_op(other); }},
                      op);
  }
  std::unique_ptr<Layer> load_op(const Embed& op) { return host::load(op, DataType::fp32, device()); }
  static std::unique_ptr<Layer> load_op(const LastRows& op) { return host::load(op, DataType::fp32); }
  std::unique_ptr<Layer> load_op(const Copy& op) { return host::load(op, device()); }
  std::unique_ptr<Layer> load_op(const auto& op) { return reference::load(op); }
};

}  // namespace

std::unique_ptr<Backend> open_reference(int threads) { return std::make_unique<ReferenceBackend>(threads); }

}  // namespace hpinfer::kernels

// The ops that only the probes use.
#include "kernels/cuda/context.hpp"

namespace hpinfer::kernels::cuda {
namespace {

class DoubleProductLayer final : public Layer {
 public:
  explicit DoubleProductLayer(KernelPlan plan) : plan_(std::move(plan)) {}

  std::size_t scratch_bytes(const Shape& /*shape*/) const override { return workspace_bytes; }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    return [this, arguments = Arguments{shape, operands}](Stream& stream) { plan_(arguments, stream); };
  }

 private:
  KernelPlan plan_;
};

}  // namespace

/// Not tuned: on a GPU with few fp64 units, a contest would take longer than the probe.
std::unique_ptr<Layer> load_layer(const DoubleProduct& op, const Formats& /*formats*/, Context& context) {
  return std::make_unique<DoubleProductLayer>(context.cublas->double_product(op.order));
}

std::unique_ptr<Layer> load_layer(const Copy& op, const Formats& /*formats*/, Context& /*context*/) {
  return plain_layer([op](const Shape& /*shape*/, const Operands& operands, Stream& stream) {
    stream.copy(operands.output, operands.input, op.bytes);
  });
}

}  // namespace hpinfer::kernels::cuda

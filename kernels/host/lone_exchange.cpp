// An exchange without the other ranks, so that one rank can tune the ops that follow on plausible rows.
#include <algorithm>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/conversion.hpp"

namespace hpinfer::kernels {
namespace {

class LoneExchange final : public Layer {
 public:
  LoneExchange(const Exchange& op, DataType type, Device& device) : op_(op), type_(type) {
    if (op.kind != ExchangeKind::receive) return;
    constexpr int noisy_rows = 64;
    std::vector<float> values(std::size_t{noisy_rows} * op.width);
    for (std::uint32_t index = 0; float& value : values) value = random_bell(random_key(0, "noise"), index++);
    noise_ = device.allocate_host(values.size() * size_of(type));
    narrow(values, type, noise_.data());
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    const std::size_t part = op_.part_bytes(shape.rows, type_);
    std::size_t bytes = op_.kind == ExchangeKind::all_gather ? op_.ranks * part : part;
    if (op_.kind == ExchangeKind::send) bytes = 0;
    const std::span<const std::byte> source =
        noise_.size() > 0 ? noise_.bytes() : std::span(static_cast<const std::byte*>(operands.input), part);
    return [source, bytes, output = static_cast<std::byte*>(operands.output)](Stream& stream) {
      for (std::size_t done = 0; done < bytes; done += source.size())
        stream.copy(output + done, source.data(), std::min(source.size(), bytes - done));
    };
  }

 private:
  Exchange op_;
  DataType type_;
  Buffer noise_;
};

}  // namespace

std::unique_ptr<Layer> load_alone(const Exchange& op, DataType type, Device& device) {
  return std::make_unique<LoneExchange>(op, type, device);
}

}  // namespace hpinfer::kernels

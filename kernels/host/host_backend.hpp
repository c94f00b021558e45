// What the reference and cpu backends have in common.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/conversion.hpp"
#include "kernels/host/host_device.hpp"

namespace hpinfer::kernels::host {

class HostBackend : public Backend {
 public:
  explicit HostBackend(int threads) : device_(open_host(threads)) {}

  [[nodiscard]] Device& device() final { return *device_; }
  [[nodiscard]] Launch combine(std::vector<Launch> steps, Stream& /*stream*/) final {
    return in_turn(std::move(steps));
  }
  /// Stays as it is: nothing that sets a result on the host is chosen by timing.
  [[nodiscard]] TuningTable& tuning() final { return tuning_; }

 private:
  std::unique_ptr<Device> device_;
  TuningTable tuning_;
};

/// A layer that needs no plan: one function serves every shape.
class LoopLayer : public Layer {
 public:
  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) final {
    return on_host([this, shape, operands] { run(shape, operands); });
  }

 private:
  virtual void run(const Shape& shape, const Operands& operands) const = 0;
};

/// Writes `values` to the op's output from element `first` on, and to its wide copy if it has one.
inline void write_outputs(std::span<const float> values, const Formats& formats, const Operands& operands,
                          std::size_t first) {
  const auto write = [&](const Format& format, void* tensor) {
    narrow(values, format, static_cast<std::byte*>(tensor) + first * size_of(format.type));
  };
  write(formats.output, operands.output);
  if (formats.wide_copy) write(formats.wide, operands.wide_output);
}

std::unique_ptr<Layer> load(const Checksum& op);
std::unique_ptr<Layer> load(const Hold& op);
std::unique_ptr<Layer> load(const Scan& op);
std::unique_ptr<Layer> load(const DoubleProduct& op);
std::unique_ptr<Layer> load(const Copy& op, const Device& device);
std::unique_ptr<Layer> load(const ArgMax& op);
std::unique_ptr<Layer> load(const LastRows& op, DataType precision);
std::unique_ptr<Layer> load(const Route& op, const Formats& formats);
std::unique_ptr<Layer> load(const Collect& op, DataType precision);
std::unique_ptr<Layer> load(const Embed& op, const Formats& formats, Device& device);

}  // namespace hpinfer::kernels::host

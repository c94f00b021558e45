// A GPU in virtual time. Work is done as it is queued, and only its end lies in the future.
#pragma once

#include <map>
#include <unordered_map>

#include "kernels/device.hpp"

namespace hpinfer::rehearsal {

kernels::DeviceInfo paced_gpu();

/// Keeps a stream of a `PacedDevice` busy.
void occupy(kernels::Stream& stream, double seconds);

class PacedDevice final : public kernels::Device {
 public:
  const kernels::DeviceInfo& info() const override { return info_; }
  std::size_t free_bytes() const override { return info_.memory_bytes; }
  kernels::Buffer allocate(std::size_t bytes) override;
  kernels::Buffer allocate_host(std::size_t bytes) override;
  std::unique_ptr<kernels::Stream> make_stream(kernels::Priority priority) override;
  std::unique_ptr<kernels::Event> make_event() override;

  /// Images from the pool of samples are not moved, but only noted.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  /// Of what was last copied to `sample`.
  std::uint64_t checksum(std::span<const std::byte> sample, std::size_t first_place);

 private:
  kernels::DeviceInfo info_ = paced_gpu();
  std::span<const std::byte> image_pool_;
  std::map<const std::byte*, std::span<const std::byte>> noted_copies_;  ///< by target
  std::unordered_map<const std::byte*, std::uint64_t> image_checksums_;
};

}  // namespace hpinfer::rehearsal

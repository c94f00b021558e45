#include "tests/rehearsal/paced_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "kernels/checksum.hpp"
#include "tests/rehearsal/virtual_clock.hpp"

namespace hpinfer::rehearsal {
namespace {

// PCIe 5 with 16 lanes.
constexpr double copy_latency_s = 5e-6;
constexpr double copy_bytes_per_s = 50e9;
constexpr std::size_t image_bytes = std::size_t{224} * 224 * 3;
constexpr std::size_t image_pool_bytes = 1024 * image_bytes;

struct PacedEvent final : kernels::Event {
  bool reached() override { return now_s() >= time_s; }
  void nap(double seconds) override { sleep_until(now_s() + seconds); }
  double seconds_since(const Event& earlier) const override {
    return time_s - static_cast<const PacedEvent&>(earlier).time_s;
  }

  double time_s = 0;
};

class PacedStream final : public kernels::Stream {
 public:
  explicit PacedStream(PacedDevice& device) : device_(device) {}

  void occupy(double seconds) { free_at_s_ = std::max(free_at_s_, now_s()) + seconds; }

  void copy(void* to, const void* from, std::size_t bytes) override {
    device_.copy(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes);
    occupy(copy_latency_s + static_cast<double>(bytes) / copy_bytes_per_s);
  }
  void call(std::function<void()> function) override { function(); }
  void record(kernels::Event& event) override {
    occupy(0);
    static_cast<PacedEvent&>(event).time_s = free_at_s_;
  }
  void wait(kernels::Event& event) override {
    free_at_s_ = std::max(free_at_s_, static_cast<PacedEvent&>(event).time_s);
  }
  void synchronize() override { sleep_until(free_at_s_); }
  void* native() override { return this; }

 private:
  PacedDevice& device_;
  double free_at_s_ = 0;
};

}  // namespace

kernels::DeviceInfo paced_gpu() {
  return {"paced stand-in for an H100", "GPU-paced", "0000:00:00.0", 85'000'000'000, 90, 132};
}

void occupy(kernels::Stream& stream, double seconds) { static_cast<PacedStream&>(stream).occupy(seconds); }

/// Pages that nothing touches, such as the KV cache's, take no memory.
kernels::Buffer PacedDevice::allocate(std::size_t bytes) {
  if (bytes == 0) return {};
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw kernels::OutOfMemory("the rehearsal has no address space left");
  return {static_cast<std::byte*>(memory), bytes, [this, bytes](std::byte* data) {
            if (data == image_pool_.data()) image_pool_ = {};
            noted_copies_.clear();
            image_checksums_.clear();
            munmap(data, bytes);
          }};
}

kernels::Buffer PacedDevice::allocate_host(std::size_t bytes) {
  kernels::Buffer buffer = allocate(bytes);
  if (bytes == image_pool_bytes) image_pool_ = buffer.bytes();
  return buffer;
}

std::unique_ptr<kernels::Stream> PacedDevice::make_stream(kernels::Priority /*priority*/) {
  return std::make_unique<PacedStream>(*this);
}

std::unique_ptr<kernels::Event> PacedDevice::make_event() { return std::make_unique<PacedEvent>(); }

void PacedDevice::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  noted_copies_.erase(noted_copies_.lower_bound(to), noted_copies_.lower_bound(to + bytes));
  if (from >= image_pool_.data() && from < std::to_address(image_pool_.end())) {
    noted_copies_[to] = {from, bytes};
  } else {
    std::memcpy(to, from, bytes);
  }
}

std::uint64_t PacedDevice::checksum(std::span<const std::byte> sample, std::size_t first_place) {
  const auto after = noted_copies_.upper_bound(sample.data());
  if (sample.size() != image_bytes || after == noted_copies_.begin())
    return kernels::checksum(sample, first_place);
  const auto& [target, source] = *std::prev(after);
  if (sample.data() >= target + source.size()) return kernels::checksum(sample, first_place);
  const auto image = source.subspan(sample.data() - target, image_bytes);
  const auto [entry, is_new] = image_checksums_.try_emplace(image.data());
  if (is_new) entry->second = kernels::checksum(image);
  return entry->second;
}

}  // namespace hpinfer::rehearsal

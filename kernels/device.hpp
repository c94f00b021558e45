// Memory, streams and events of one device: a GPU, or the host behaving like one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

namespace hpinfer::kernels {

/// fp8 is E4M3, without infinities. uint8 is no precision of its own: in int8 it holds what a ReLU leaves.
enum class DataType : std::uint8_t { fp32, fp16, bf16, fp8, int8, uint8 };

constexpr bool is_8_bit(DataType type) { return type >= DataType::fp8; }

constexpr std::size_t size_of(DataType type) {
  if (is_8_bit(type)) return 1;
  return type == DataType::fp32 ? 4 : 2;
}

constexpr const char* name_of(DataType type) {
  return std::array{"fp32", "fp16", "bf16", "fp8", "int8", "uint8"}.at(static_cast<std::size_t>(type));
}

/// Rounded up to the alignment of buffers and operands.
constexpr std::size_t aligned(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A call of the device's runtime failed. Work that was queued earlier may be the cause.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Owns device or host memory, aligned to 256 bytes and zeroed. It must not outlive its device.
class Buffer {
 public:
  using Release = std::function<void(std::byte*)>;

  Buffer() = default;
  Buffer(std::byte* data, std::size_t size, Release release) : data_(data, std::move(release)), size_(size) {}

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return data_ ? size_ : 0; }
  [[nodiscard]] std::span<std::byte> bytes() const { return {data(), size()}; }
  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  std::unique_ptr<std::byte, Release> data_;
  std::size_t size_ = 0;
};

/// A point in a stream. One that was never recorded counts as reached.
class Event {
 public:
  virtual ~Event() = default;
  /// Never blocks. Throws if the work before it failed.
  [[nodiscard]] virtual bool reached() = 0;
  /// Sleeps for `seconds`; on the host, only until the event is reached.
  virtual void nap(double seconds) = 0;
  /// Both events have been reached.
  [[nodiscard]] virtual double seconds_since(const Event& earlier) const = 0;
};

/// A queue of work that runs in order, apart from the calling thread. Only `synchronize` blocks.
class Stream {
 public:
  virtual ~Stream() = default;
  /// Either side may be device memory or host memory. Only `Device::allocate_host` memory overlaps.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// Runs a host function in its turn, on another thread. It must not use the device.
  virtual void call(std::function<void()> function) = 0;
  /// Also within `Backend::combine`, where every launch records it anew.
  virtual void record(Event& event) = 0;
  /// Holds later work until the latest recording of `event`, as of this call, is reached.
  virtual void wait(Event& event) = 0;
  virtual void synchronize() = 0;
  /// The cudaStream_t of a GPU's stream; null on the host.
  [[nodiscard]] virtual void* native() = 0;
  /// A `copy` of the next launch's input. The host lets that launch copy each part as it comes to read it,
  /// so only events behind the launch show that the copy is over.
  virtual void feed(void* to, const void* from, std::size_t bytes) { copy(to, from, bytes); }
  /// Calls `queue_work`, which must not wait for this stream. The host then changes threads once for all of
  /// that work, or does it at once if it is brief.
  virtual void together(const std::function<void()>& queue_work) { queue_work(); }
};

enum class Priority : std::uint8_t { normal, high };

struct DeviceInfo {
  std::string name;
  std::string uuid;        ///< "GPU-..." or "MIG-..."; empty on the host
  std::string pci_bus_id;  ///< "0000:3b:00.0", lower case; empty on the host
  std::size_t memory_bytes = 0;
  int compute_capability = 0;   ///< 90 for sm_90; 0 on the host
  int processors = 0;           ///< multiprocessors of a GPU; compute threads on the host
  std::size_t cache_bytes = 0;  ///< of a GPU's L2 cache; 0 on the host

  [[nodiscard]] bool is_gpu() const { return compute_capability != 0; }
};

class Device {
 public:
  virtual ~Device() = default;
  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual std::size_t free_bytes() const = 0;
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) = 0;
  /// Host memory, pinned where the device needs that for overlapped copies.
  [[nodiscard]] virtual Buffer allocate_host(std::size_t bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<Stream> make_stream(Priority priority) = 0;
  [[nodiscard]] virtual std::unique_ptr<Event> make_event() = 0;
};

}  // namespace hpinfer::kernels

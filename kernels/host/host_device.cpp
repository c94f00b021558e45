#include "kernels/host/host_device.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/host/machine.hpp"
#include "kernels/host/work_queue.hpp"

namespace hpinfer::kernels {
namespace {

using host::Mark;
using host::WorkQueue;

class HostEvent final : public Event {
 public:
  [[nodiscard]] bool reached() override {
    if (!latest) return true;
    if (!latest->reached()) return false;
    latest->get();
    return true;
  }

  void nap(double seconds) override {
    if (latest) latest->wait_for(seconds);
  }

  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    const auto& start = dynamic_cast<const HostEvent&>(earlier).latest;
    if (!start || !latest) throw std::logic_error("an event that was never recorded has no time");
    return std::chrono::duration<double>(latest->get() - start->get()).count();
  }

  std::shared_ptr<Mark> latest;
  std::weak_ptr<WorkQueue> queue;  ///< in which it was recorded
};

class HostStream final : public Stream {
 public:
  explicit HostStream(std::shared_ptr<WorkQueue> queue) : queue_(std::move(queue)) {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const auto work = [=] { std::memcpy(to, from, bytes); };
    if (bytes < brief_bytes)
      call_briefly(work);
    else
      call(work);
  }
  void feed(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0)
      feeds_.push_back({static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes});
  }
  void call(std::function<void()> function) override {
    queue_feeds();
    queue_->push(std::move(function));
  }
  void together(const std::function<void()>& queue_work) override { queue_->together(queue_work); }
  void record(Event& event) override {
    auto& recorded = dynamic_cast<HostEvent&>(event);
    recorded.latest = queue_->mark();
    recorded.queue = queue_;
  }
  void wait(Event& event) override {
    const auto& awaited = dynamic_cast<HostEvent&>(event);
    if (awaited.latest && awaited.queue.lock() != queue_)
      queue_->push([latest = awaited.latest] { latest->get(); });
  }
  void synchronize() override {
    queue_feeds();
    queue_->drain()->get();
  }
  [[nodiscard]] void* native() override { return nullptr; }

  void compute(std::function<void()> work) {
    queue_feeds();
    queue_->push_parallel(std::move(work));
  }
  void call_briefly(std::function<void()> work) {
    queue_feeds();
    queue_->push_brief(std::move(work));
  }
  std::vector<Feed> take_feeds() { return std::exchange(feeds_, {}); }

 private:
  /// For work that does not carry them out itself.
  void queue_feeds() {
    if (!feeds_.empty()) queue_->push([feeds = take_feeds()] { carry_out(feeds); });
  }

  std::shared_ptr<WorkQueue> queue_;
  std::vector<Feed> feeds_;
};

/// Null if there is no room. Huge pages spare the TLB while weights stream through the cache.
std::byte* allocate_zeroed(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  const bool huge = bytes >= huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? huge_page : 256, bytes) != 0) return nullptr;
  if (huge) madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(std::memset(data, 0, bytes));
}

class HostDevice final : public Device {
 public:
  explicit HostDevice(int threads)
      : info_{.name = host::read_cpu_name("/"),
              .memory_bytes = host::read_memory("/").total_bytes,
              .processors = threads} {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::size_t free_bytes() const override { return host::read_memory("/").free_bytes; }

  [[nodiscard]] Buffer allocate(std::size_t bytes) override {
    if (bytes == 0) return {};
    // Linux grants more than it has, and kills the process that then touches it.
    const std::size_t room = free_bytes();
    std::byte* data = bytes <= room ? allocate_zeroed(bytes) : nullptr;
    if (data == nullptr)
      throw OutOfMemory(fmt::format("cannot allocate {} bytes of host memory: {} are free", bytes, room));
    return {data, bytes, [this](std::byte* owned) {
              finish_queued_work();
              std::free(owned);
            }};
  }
  [[nodiscard]] Buffer allocate_host(std::size_t bytes) override { return allocate(bytes); }

  [[nodiscard]] std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    auto queue = std::make_shared<WorkQueue>(info_.processors);
    const std::scoped_lock lock(mutex_);
    std::erase_if(queues_, [](const auto& known) { return known.expired(); });
    queues_.push_back(queue);
    return std::make_unique<HostStream>(std::move(queue));
  }
  [[nodiscard]] std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(); }

 private:
  void finish_queued_work() {
    const std::scoped_lock lock(mutex_);
    for (const auto& known : queues_)
      if (const auto queue = known.lock()) queue->drain();
  }

  DeviceInfo info_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<WorkQueue>> queues_;
};

}  // namespace

std::unique_ptr<Device> open_host(int threads) {
  if (threads < 1)
    throw std::invalid_argument(fmt::format("the host needs 1 thread or more, not {}", threads));
  return std::make_unique<HostDevice>(threads);
}

Launch on_host(std::function<void()> work) {
  return [shared = std::make_shared<std::function<void()>>(std::move(work))](Stream& stream) {
    dynamic_cast<HostStream&>(stream).compute([shared] { (*shared)(); });
  };
}

void call_briefly(Stream& stream, std::function<void()> work) {
  dynamic_cast<HostStream&>(stream).call_briefly(std::move(work));
}

std::vector<Feed> take_feeds(Stream& stream) { return dynamic_cast<HostStream&>(stream).take_feeds(); }

void carry_out(std::span<const Feed> feeds) {
  for (const Feed& feed : feeds) std::memcpy(feed.to, feed.from, feed.bytes);
}

Launch on_host_alone(std::function<void()> work) {
  return [shared = std::make_shared<std::function<void()>>(std::move(work))](Stream& stream) {
    stream.call([shared] { (*shared)(); });
  };
}

}  // namespace hpinfer::kernels

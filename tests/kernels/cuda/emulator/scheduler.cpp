#include "tests/kernels/cuda/emulator/scheduler.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

namespace emulator {
namespace {

using namespace std::chrono_literals;
using Kind = Operation::Kind;

constexpr auto copy_delay = 200us;
constexpr auto polling_gap = 50us;
/// After this long without progress a peer is far behind, and needs the core.
constexpr auto long_wait = 2ms;

class Scheduler {
 public:
  /// It is never destroyed, since a process may end with work that cannot.
  static Scheduler& instance() {
    static auto* const only = new Scheduler;
    return *only;
  }

  void enqueue(const std::shared_ptr<Queue>& queue, Operation operation) {
    const std::scoped_lock lock(mutex_);
    if (queue->entries.empty()) busy_.push_back(queue);
    queue->entries.push_back({std::move(operation), Clock::now()});
    work_came_.notify_one();
  }

  cudaError_t wait_until(const std::function<bool()>& done) {
    std::unique_lock lock(mutex_);
    ++waiting_hosts_;
    work_came_.notify_one();
    queue_drained_.wait(lock, done);
    --waiting_hosts_;
    return error;
  }

  [[nodiscard]] bool idle() const { return busy_.empty(); }

  std::atomic<cudaError_t> error = cudaSuccess;

 private:
  Scheduler() {
    std::thread([this] { run(); }).detach();
  }

  void run() {
    std::unique_lock lock(mutex_);
    for (auto progress = Clock::now();;) {
      work_came_.wait(lock, [&] { return !idle(); });
      if (pass(lock)) {
        progress = Clock::now();
      } else {
        work_came_.wait_for(lock, Clock::now() - progress < long_wait ? polling_gap : 10 * polling_gap);
      }
    }
  }

  /// Polls what can be polled and, if none of that ended, runs one kernel or copy.
  bool pass(std::unique_lock<std::mutex>& lock) {
    std::vector<std::shared_ptr<Queue>> queues = busy_;
    std::ranges::sort(queues, std::greater{},
                      [](const auto& queue) { return queue->entries.front().queued; });
    std::shared_ptr<Queue> newest;
    bool ended = false;
    for (const auto& queue : queues) {
      const auto& [operation, queued] = queue->entries.front();
      const bool is_early =
          operation.kind == Kind::copy && waiting_hosts_ == 0 && Clock::now() < queued + copy_delay;
      if (operation.kind == Kind::polled) {
        ended |= advance(queue, lock);
      } else if (!newest && !is_early) {
        newest = queue;
      }
    }
    return ended || (newest && advance(newest, lock));
  }

  bool advance(const std::shared_ptr<Queue>& queue, std::unique_lock<std::mutex>& lock) {
    // Adding to a deque moves none of its entries.
    Operation& operation = queue->entries.front().operation;
    lock.unlock();
    const bool ended = error != cudaSuccess || attempt(operation);
    lock.lock();
    if (!ended) return false;
    queue->entries.pop_front();
    if (queue->entries.empty()) {
      std::erase(busy_, queue);
      queue_drained_.notify_all();
    }
    return true;
  }

  bool attempt(Operation& operation) {
    try {
      return operation.advance();
    } catch (const std::exception& fault) {
      std::fprintf(stderr, "emulated GPU: %s\n", fault.what());
      error = cudaErrorLaunchFailure;
      return true;
    }
  }

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable queue_drained_;
  std::vector<std::shared_ptr<Queue>> busy_;
  int waiting_hosts_ = 0;
};

}  // namespace

void enqueue(const std::shared_ptr<Queue>& queue, Operation operation) {
  Scheduler::instance().enqueue(queue, std::move(operation));
}

cudaError_t wait_for(const Queue& queue) {
  return Scheduler::instance().wait_until([&] { return queue.entries.empty(); });
}

cudaError_t wait_for_all() {
  return Scheduler::instance().wait_until([] { return Scheduler::instance().idle(); });
}

void fail_device(cudaError_t error) { Scheduler::instance().error = error; }

cudaError_t device_error() { return Scheduler::instance().error; }

}  // namespace emulator

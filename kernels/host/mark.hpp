#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>

namespace hpinfer::kernels::host {

/// The time at which a queue came to some point, or the failure of the work before that point. Unlike a
/// std::promise, it makes no system call unless a thread waits for it.
class Mark {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// `failure` is null if there was none.
  void reach(std::exception_ptr failure) {
    time_ = std::chrono::steady_clock::now();
    failure_ = std::move(failure);
    {
      const std::scoped_lock lock(mutex_);
      reached_ = true;
    }
    changed_.notify_all();
  }

  [[nodiscard]] bool reached() const { return reached_; }

  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return reached(); });
  }

  void wait_for(double seconds) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return reached(); });
  }

  /// Waits, and throws any failure.
  Time get() {
    if (!reached()) wait();
    if (failure_) std::rethrow_exception(failure_);
    return time_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> reached_ = false;
  Time time_;
  std::exception_ptr failure_;
};

}  // namespace hpinfer::kernels::host

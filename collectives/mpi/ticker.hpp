#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace hpinfer::collectives {

/// Calls `tick` again and again on a thread of its own, for as long as it exists. `tick` must not throw.
class Ticker {
 public:
  Ticker(std::chrono::milliseconds gap, std::function<void()> tick)
      : thread_([gap, tick = std::move(tick)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any wake;
          while (!wake.wait_for(lock, stop, gap, [&] { return stop.stop_requested(); })) tick();
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace hpinfer::collectives

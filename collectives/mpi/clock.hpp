// A rank's clocks: one for measuring, and one for time-outs, which stands still while the rank is suspended.
#pragma once

#include <chrono>
#include <cstdint>

#include "collectives/mpi/ticker.hpp"

namespace hpinfer::collectives {

/// This rank's monotonic clock. Two ranks' readings differ by an offset, even on one node.
inline std::int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// While it exists, it counts the time for which no thread of the process ran, as after SIGSTOP or in a
/// frozen cgroup. A process has one at most.
class SuspensionWatch {
 public:
  SuspensionWatch();
  ~SuspensionWatch();
  SuspensionWatch(const SuspensionWatch&) = delete;
  SuspensionWatch& operator=(const SuspensionWatch&) = delete;

 private:
  Ticker ticker_;
};

/// What has been counted so far, with a suspension that has only just ended.
std::int64_t suspended_ns();

inline std::int64_t awake_ns() {
  for (;;) {
    const std::int64_t suspended = suspended_ns();
    const std::int64_t now = now_ns();
    if (suspended_ns() == suspended) return now - suspended;
  }
}

inline double awake_s_since(std::int64_t then_awake_ns) {
  return static_cast<double>(awake_ns() - then_awake_ns) * 1e-9;
}

}  // namespace hpinfer::collectives

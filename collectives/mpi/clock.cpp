#include "collectives/mpi/clock.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <system_error>
#include <utility>

namespace hpinfer::collectives {
namespace {

constexpr std::chrono::milliseconds look_gap(50);
/// A busy machine delays a thread too, so a gap of under a second counts only if SIGCONT ended it.
constexpr std::int64_t doubtful_gap_ns = 100'000'000;
constexpr std::int64_t certain_gap_ns = 1'000'000'000;

std::atomic<bool> watching = false;
std::atomic<bool> continued = false;
std::atomic<std::int64_t> looked_ns = 0;
std::atomic<std::int64_t> counted_ns = 0;

extern "C" void note_continuation(int /*signal*/) { continued = true; }

void look_for_suspension() {
  static std::mutex mutex;
  static std::int64_t gap_before_ns = 0;  // the signal's handler may run only after the first look
  const std::scoped_lock lock(mutex);
  const std::int64_t now = now_ns();
  const std::int64_t gap_ns = now - looked_ns;
  if (continued.exchange(false)) {
    for (const std::int64_t each_ns : {std::exchange(gap_before_ns, 0), gap_ns})
      counted_ns += each_ns > doubtful_gap_ns ? each_ns : 0;
  } else if (gap_ns > certain_gap_ns) {
    counted_ns += gap_ns;
    gap_before_ns = 0;
  } else {
    gap_before_ns = gap_ns;
  }
  looked_ns = now;
}

}  // namespace

SuspensionWatch::SuspensionWatch()
    : ticker_(look_gap, [] {
        if (watching) look_for_suspension();
      }) {
  looked_ns = now_ns();
  watching = true;
  struct sigaction action{};
  action.sa_handler = note_continuation;
  action.sa_flags = SA_RESTART;
  if (sigaction(SIGCONT, &action, nullptr) != 0) throw std::system_error(errno, std::system_category());
}

SuspensionWatch::~SuspensionWatch() { watching = false; }

std::int64_t suspended_ns() {
  // This thread may be the first to wake.
  if (watching && (continued || now_ns() - looked_ns > certain_gap_ns)) look_for_suspension();
  return counted_ns;
}

}  // namespace hpinfer::collectives

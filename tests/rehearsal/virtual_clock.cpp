#include "tests/rehearsal/virtual_clock.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>

#include "tests/system/planted.hpp"

namespace hpinfer {
namespace {

using Clock = std::chrono::steady_clock;

/// So that a loop which waits for the clock ends.
constexpr std::int64_t look_ns = 20;

/// Far ahead of the real clock, so that other threads' timed waits, such as the watchdog's, last until they
/// are woken.
std::int64_t start_ns() {
  timespec real{};
  clock_gettime(CLOCK_MONOTONIC, &real);
  constexpr std::int64_t day_s = 86'400;
  return (real.tv_sec + day_s) * 1'000'000'000;
}

const std::int64_t origin_ns = start_ns();
std::atomic<std::int64_t> elapsed_ns = 0;
thread_local const bool is_main_thread = gettid() == getpid();

struct Farewell {
  ~Farewell() { std::fprintf(stderr, "virtual seconds: %.1f\n", static_cast<double>(elapsed_ns) * 1e-9); }
} const farewell;

std::int64_t advance(std::int64_t nanoseconds) {
  const std::int64_t now = elapsed_ns.load(std::memory_order_relaxed) + nanoseconds;
  if (is_main_thread) elapsed_ns.store(now, std::memory_order_relaxed);
  return now;
}

}  // namespace

double rehearsal::now_s() { return static_cast<double>(advance(look_ns)) * 1e-9; }

void rehearsal::sleep_until(double time_s) { advance(std::llround(std::max(time_s - now_s(), 0.0) * 1e9)); }

// NOLINTBEGIN(misc-use-internal-linkage)

PLANT(now, "_ZNSt6chrono3_V212steady_clock3nowEv", Clock::time_point());
Clock::time_point planted_now() {
  return Clock::time_point(std::chrono::nanoseconds(origin_ns + advance(look_ns)));
}

/// This clock's leaps are no suspensions.
PLANT(suspended, "_ZN7hpinfer11collectives12suspended_nsEv", std::int64_t());
std::int64_t planted_suspended() { return 0; }

PLANT(nanosleep, "nanosleep", int(const timespec*, timespec*));
int planted_nanosleep(const timespec* length, timespec* left) {
  if (!is_main_thread) return real_nanosleep(length, left);
  advance(length->tv_sec * 1'000'000'000 + length->tv_nsec);
  return 0;
}

// NOLINTEND(misc-use-internal-linkage)

}  // namespace hpinfer

#include "verdict/steadiness.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace hpinfer::verdict {
namespace {

/// Empty if the window was long enough.
std::string shortness_of(const TestResult& test) {
  const records::UserFigures& users = *test.users;
  if (!users.filled)
    return fmt::format("after {:.3g} s the users had not yet filled the system", users.fill_s);
  if (!test.latency) return "no request ended within the window";
  const double request_s = test.latency->mean_ms * 1e-3;
  if (request_s <= test.duration_s) return "";
  return fmt::format("a request took {:.3g} s, which is longer than the window", request_s);
}

}  // namespace

void judge_steadiness(TestResult& test) {
  records::UserFigures& users = *test.users;
  users.steady = false;
  if (const std::string shortness = shortness_of(test); !shortness.empty()) {
    test.duration_needed_s = std::ceil(std::max(1.5 * users.longest_request_s, 2 * test.settings.duration_s));
    test.reasons.push_back(
        fmt::format("it never became steady: {0}. Use a duration of {1:.0f} s or more (--duration {1:.0f})",
                    shortness, *test.duration_needed_s));
  } else if (users.drift && std::abs(*users.drift) > *users.drift_limit) {
    test.reasons.push_back(fmt::format(
        "it never became steady: the rate {} by {:.0f}% from the first half of the window to the second "
        "(limit {:.0f}%). "
        "Run for longer, or find what else uses the machine",
        *users.drift > 0 ? "rose" : "fell", 100 * std::abs(*users.drift), 100 * *users.drift_limit));
  } else {
    users.steady = true;
  }
}

bool only_drifted(const TestResult& test) {
  return !test.users->steady && !test.duration_needed_s && test.reasons.size() == 1;
}

std::optional<std::string> why_curve_ends(std::span<const TestResult> runs, int curve_start, int next) {
  // One doubling may gain nothing by chance, or before batches form.
  constexpr int fewer_users = 4;
  constexpr double least_gain = 1.1;
  std::vector<const TestResult*> points;
  for (const TestResult& run : runs) {
    if (run.test_index >= curve_start && run.test_index < next) points.push_back(&run);
  }
  if (points.empty()) return std::nullopt;
  const TestResult& last = *points.back();
  const int users = *last.settings.concurrency;
  if (!last.valid && !only_drifted(last)) return fmt::format("the run with {} user(s) was invalid", users);
  const auto earlier = std::ranges::find_if(points | std::views::reverse, [&](const TestResult* point) {
    return point->valid && *point->settings.concurrency * fewer_users <= users;
  });
  if (last.valid && earlier != points.rend() && last.samples_per_s < least_gain * (*earlier)->samples_per_s) {
    return fmt::format("it is saturated: {} users got {:.2f} times the throughput of {}", users,
                       last.samples_per_s / (*earlier)->samples_per_s, *(*earlier)->settings.concurrency);
  }
  // Twice the users take up to twice as long.
  if (const double request_s = last.latency->mean_ms * 1e-3; 2 * request_s > last.duration_s) {
    return fmt::format(
        "with {} user(s) a request took {:.3g} s, so more might not become steady. It is not saturated yet; "
        "a longer --duration takes it further",
        users, request_s);
  }
  return std::nullopt;
}

}  // namespace hpinfer::verdict

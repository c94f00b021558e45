// What each scenario asks of a client.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "load/arrivals.hpp"
#include "records/settings.hpp"

namespace hpinfer::load {

constexpr bool is_stream(Scenario scenario) {
  return scenario == Scenario::single_stream || scenario == Scenario::multi_stream;
}

constexpr int samples_per_request(Scenario scenario) { return scenario == Scenario::multi_stream ? 8 : 1; }

/// The percentile that a scenario's latency is judged at.
constexpr double judged_percentile(Scenario scenario) {
  return scenario == Scenario::single_stream ? 0.9 : 0.99;
}

/// Of the gaps between seeded arrivals: their standard deviation over their mean.
inline double arrival_variation(const TestSettings& settings) {
  const bool bursty = settings.arrivals.starts_with(records::bursty_prefix);
  return bursty ? std::stod(settings.arrivals.substr(records::bursty_prefix.size())) : 1;
}

/// Also the shortest filling, so that the devices warm up under the load of users too.
constexpr double warm_up_s(double duration_s) { return std::min(duration_s / 20, 5.0); }

/// Users fill a system within the time of three answers, and a steady window is at least as long as one.
constexpr double longest_fill_s(double duration_s, double think_time_s) {
  return 3 * duration_s + 2 * think_time_s;
}

/// Server's bounds at p99, or those that the users' goodput is counted by. What is empty is not bounded.
struct Bounds {
  std::optional<double> latency_ms;
  std::optional<double> ttft_ms;
  std::optional<double> tpot_ms;

  static Bounds of(const TestSettings& settings) {
    return {settings.latency_bound_ms, settings.ttft_bound_ms, settings.tpot_bound_ms};
  }
  [[nodiscard]] bool any() const { return latency_ms || ttft_ms || tpot_ms; }
  /// How long a request may wait before it must show progress.
  [[nodiscard]] double first_answer_ms() const { return ttft_ms.value_or(latency_ms.value_or(0)); }
};

/// The load of one run, over the whole system.
struct Demand {
  Scenario scenario = Scenario::offline;
  double duration_s = 0;
  std::int64_t min_requests = 0;
  double rate_per_s = 0;  ///< Server
  Bounds bounds;          ///< Server and users
  bool is_trial = false;  ///< a run of the rate search, which may stop as soon as it has plainly failed
  bool counts = false;    ///< it may become the test's result
  std::int64_t seed = 0;
  int run = 0;  ///< runs with different numbers draw different arrivals
  /// Offline: every real input once, however long that takes; `min_requests` of them.
  bool each_once = false;
  double variation = 1;  ///< Server: see `arrival_variation`
  /// Server: opens this rank's part of a trace, which takes the place of seeded arrivals.
  std::function<std::unique_ptr<Schedule>()> replay;
  int users = 0;
  double think_time_s = 0;
};

}  // namespace hpinfer::load

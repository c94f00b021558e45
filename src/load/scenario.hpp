// What each scenario asks of a client.
#pragma once

#include <cstdint>
#include <optional>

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

/// Server's bounds at p99. What is empty is not bounded.
struct Bounds {
  std::optional<double> latency_ms;
  std::optional<double> ttft_ms;
  std::optional<double> tpot_ms;

  static Bounds of(const TestSettings& settings) {
    return {settings.latency_bound_ms, settings.ttft_bound_ms, settings.tpot_bound_ms};
  }
  /// How long a request may wait before it must show progress.
  [[nodiscard]] double first_answer_ms() const { return ttft_ms.value_or(latency_ms.value_or(0)); }
};

/// The load of one run, over the whole system.
struct Demand {
  Scenario scenario = Scenario::offline;
  double duration_s = 0;
  std::int64_t min_requests = 0;
  double rate_per_s = 0;  ///< Server
  Bounds bounds;          ///< Server
  bool is_trial = false;  ///< a run of the rate search, which may stop as soon as it has plainly failed
  bool counts = false;    ///< it may become the test's result
  std::int64_t seed = 0;
  int run = 0;  ///< runs with different numbers draw different arrivals
  /// Offline: every real input once, however long that takes; `min_requests` of them.
  bool each_once = false;
};

}  // namespace hpinfer::load

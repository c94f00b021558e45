// A queue in virtual time, whose runs are judged as real ones are.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "load/arrivals.hpp"
#include "load/histogram.hpp"
#include "load/statistics.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::verdict {

/// One server that takes all that waits, up to `batch`, whenever it is free.
struct SimulatedQueue {
  double fixed_ms = 0;
  double sample_ms = 10;
  int batch = 1;
  double bound_ms = 100;

  [[nodiscard]] double capacity_per_s() const { return 1e3 * batch / (fixed_ms + batch * sample_ms); }

  struct Schedule {
    double rate_per_s = 0;
    double duration_s = 0;
    std::int64_t min_requests = 0;
    std::int64_t seed = 0;
    int run = 0;
  };

  [[nodiscard]] records::TestResult run(const Schedule& schedule) const {
    load::Arrivals arrivals(schedule.rate_per_s, schedule.seed, schedule.run, 0);
    load::Histogram latencies;
    load::Trend growth;
    std::int64_t issued = 0;
    std::int64_t late = 0;
    const auto more = [&] {
      return arrivals.next_ns() < schedule.duration_s * 1e9 || issued < schedule.min_requests;
    };
    std::vector<double> taken_ns;
    double free_ns = 0;
    while (more()) {
      const double start_ns = std::max(free_ns, arrivals.next_ns());
      for (taken_ns.clear(); std::ssize(taken_ns) < batch && more() && arrivals.next_ns() <= start_ns;
           ++issued) {
        taken_ns.push_back(arrivals.next_ns());
        arrivals.advance();
      }
      free_ns = start_ns + 1e6 * (fixed_ms + sample_ms * static_cast<double>(taken_ns.size()));
      for (const double arrived_ns : taken_ns) {
        latencies.record(static_cast<std::int64_t>(free_ns - arrived_ns));
        growth.add(arrived_ns * 1e-9, (free_ns - arrived_ns) * 1e-9);
        late += free_ns - arrived_ns > bound_ms * 1e6 ? 1 : 0;
      }
    }
    records::TestResult result{
        .settings = {.scenario = records::Scenario::server, .latency_bound_ms = bound_ms},
        .duration_s = std::max(schedule.duration_s, free_ns * 1e-9),
        .requests = issued,
        .over_bound = late,
        .rate_offered_per_s = schedule.rate_per_s,
        .latency_growth = growth.slope(),
        .latency = latencies.summary(),
        .ranks =
            {{.issued = issued, .requests = issued, .serves = true, .served = issued, .served_late = late}},
        .histogram = latencies.bins(-1, 1)};
    judge(result, std::vector<std::string>{"node"});
    return result;
  }
};

}  // namespace hpinfer::verdict

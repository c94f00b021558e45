#include "measure/expected_time.hpp"

#include <algorithm>
#include <limits>

#include "load/rate_search.hpp"
#include "measure/concurrency_trials.hpp"
#include "measure/route_trials.hpp"
#include "measure/scenarios.hpp"

namespace hpinfer::measure {

TimeRange expected_time(const TestSettings& settings) {
  if (settings.probe) return {settings.duration_s, settings.duration_s};
  if (settings.for_accuracy()) return {};
  if (tunes_concurrency(settings)) {
    TestSettings tuned = settings;
    tuned.concurrency = 1;
    const TimeRange rest = expected_time(tuned);
    const double step_s = concurrency_trial_s(settings);
    return {rest.least_s + 2 * step_s, rest.most_s + most_concurrency_trials * step_s};
  }
  const double start_s = warm_up_s(settings);
  const double duration_s = settings.duration_s;
  if (settings.scenario != Scenario::server) return {start_s + duration_s, start_s + duration_s};
  if (settings.rate_per_s) {
    const double length_s =
        std::max(duration_s, static_cast<double>(settings.min_requests) / *settings.rate_per_s);
    return {start_s + length_s, start_s + length_s};
  }
  const double stretched_s = load::longest_full_run_s(duration_s);
  if (settings.load) return {start_s + duration_s, start_s + capacity_run_s(settings) + stretched_s};
  const double first_s = start_s + capacity_run_s(settings);
  return {first_s + load::short_trial_duration_s(duration_s, std::numeric_limits<double>::max()) + duration_s,
          first_s + load::most_short_trials * load::short_trial_duration_s(duration_s, 0) +
              load::most_full_runs * stretched_s};
}

TimeRange expected_time(std::span<const preflight::ReadyTest> tests) {
  TimeRange total;
  for (const preflight::ReadyTest& test : tests) {
    const TimeRange each = expected_time(test->settings);
    const int runs = test->settings.repeat - test->finished_runs;
    total = {total.least_s + runs * each.least_s,
             total.most_s + runs * (each.most_s + route_trials_s(test->settings))};
  }
  return total;
}

}  // namespace hpinfer::measure

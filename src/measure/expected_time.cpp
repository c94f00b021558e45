#include "measure/expected_time.hpp"

#include <algorithm>
#include <limits>

#include "load/rate_search.hpp"
#include "measure/concurrency_trials.hpp"
#include "measure/route_trials.hpp"
#include "measure/scenarios.hpp"
#include "records/key_effects.hpp"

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
  const double duration_s = settings.duration_s;
  const double start_s = load::warm_up_s(duration_s);
  if (settings.scenario == Scenario::users) {
    // In a steady run, no request takes longer than the window, and so neither does the draining.
    return {start_s + duration_s,
            start_s + load::longest_fill_s(duration_s, settings.think_time_s.value_or(0)) + 2 * duration_s};
  }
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
    const bool may_be_skipped = test->curve_start.value_or(test->index) < test->index;
    total = {total.least_s + (may_be_skipped ? 0 : runs * each.least_s),
             total.most_s + runs * (each.most_s + route_trials_s(test->settings))};
  }
  return total;
}

std::int64_t job_minutes(std::span<const preflight::ReadyTest> tests) {
  // To load and tune an engine, and to work out the host's answers for it.
  constexpr double minutes_per_engine = 2;
  constexpr double minutes_per_parameter = 1e-10;
  double minutes = 1.1 * expected_time(tests).most_s / 60;
  std::string loaded;
  for (const preflight::ReadyTest& test : tests) {
    const auto* own = std::get_if<preflight::RankTest>(&test.kind);
    const std::string engine = identity_of(records::Reach::engine, test->settings);
    if (std::exchange(loaded, engine) == engine || own == nullptr || own->model->parameters() == 0) continue;
    minutes += minutes_per_engine + minutes_per_parameter * static_cast<double>(own->model->parameters());
  }
  return static_cast<std::int64_t>(minutes) + 5;
}

}  // namespace hpinfer::measure

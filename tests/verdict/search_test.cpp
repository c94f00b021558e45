// The rate search, on simulated queues and with the real verdicts.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "load/rate_search.hpp"
#include "tests/verdict/simulated_queue.hpp"

namespace hpinfer::verdict {
namespace {

using load::RateTrial;

constexpr int seeds = 20;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// By brute force, and without the search: the median over many schedules of the rate at which each turns
/// invalid.
double half_valid_rate_per_s(const SimulatedQueue& queue, double duration_s, int schedules) {
  std::vector<double> edges;
  for (int seed = 1000; seed < 1000 + schedules; ++seed) {
    double valid = 0;
    double invalid = 1.1 * queue.capacity_per_s();
    while (invalid - valid > 0.002 * invalid) {
      const double rate = (valid + invalid) / 2;
      (queue.run({rate, duration_s, load::stretched_requests(duration_s, rate), seed}).valid ? valid
                                                                                             : invalid) =
          rate;
    }
    edges.push_back(valid);
  }
  return median(edges);
}

struct Searched {
  records::RateBracket bracket;
  std::vector<RateTrial> trials;
  records::TestResult last;

  [[nodiscard]] auto full_runs() const {
    return std::ranges::count_if(
        trials, [](const RateTrial& trial) { return trial.kind != RateTrial::Kind::short_trial; });
  }
};

Searched search(const SimulatedQueue& queue, const load::SearchSetup& setup, int seed) {
  Searched searched;
  searched.bracket = load::search_rate(setup, [&](const RateTrial& trial) {
    searched.trials.push_back(trial);
    const int run = static_cast<int>(searched.trials.size());
    const double rate = trial.rate_per_s;
    const std::int64_t stretched =
        std::max(setup.min_requests, load::stretched_requests(setup.duration_s, rate));
    if (trial.kind == RateTrial::Kind::short_trial) {
      return trial_evidence(
          queue.run({rate, load::short_trial_duration_s(setup.duration_s, rate), 0, seed, run}),
          std::max(stretched, static_cast<std::int64_t>(rate * setup.duration_s)));
    }
    searched.last =
        queue.run({rate, setup.duration_s, trial.kind == RateTrial::Kind::full ? stretched : 0, seed, run});
    return full_run_evidence(searched.last);
  });
  return searched;
}

struct Case {
  const char* name;
  SimulatedQueue queue;
  double duration_s;
  double tolerance;
  double measured_capacity_share = 1;
};

class SearchOnAQueue : public testing::TestWithParam<Case> {};

TEST_P(SearchOnAQueue, FindsTheRateThatIsValidHalfTheTime) {
  const Case& given = GetParam();
  const double truth =
      half_valid_rate_per_s(given.queue, given.duration_s, given.duration_s > 100 ? 15 : 101);
  std::vector<double> found;
  double full_runs = 0;
  for (int seed = 1; seed <= seeds; ++seed) {
    const Searched searched = search(
        given.queue, {given.measured_capacity_share * given.queue.capacity_per_s(), given.duration_s}, seed);
    EXPECT_LE(searched.full_runs(), 4);
    EXPECT_LE(std::ssize(searched.trials) - searched.full_runs(), load::most_short_trials);
    ASSERT_TRUE(searched.bracket.valid_per_s) << "seed " << seed;
    EXPECT_GT(searched.bracket.invalid_per_s.value_or(HUGE_VAL), searched.bracket.valid_per_s);
    found.push_back(*searched.bracket.valid_per_s / truth);
    full_runs += static_cast<double>(searched.full_runs()) / seeds;
  }
  EXPECT_NEAR(median(found), 1, given.tolerance);
  std::printf(
      "%.1f/s is valid half the time. Found: median %.3f of it, from %.3f to %.3f, in %.1f full runs\n",
      truth, median(found), std::ranges::min(found), std::ranges::max(found), full_runs);
}

constexpr SimulatedQueue one_by_one{.sample_ms = 10, .bound_ms = 100};
constexpr SimulatedQueue tight{.sample_ms = 10, .bound_ms = 25};
constexpr SimulatedQueue loose{.sample_ms = 10, .bound_ms = 20'000};
constexpr SimulatedQueue batching{.fixed_ms = 20, .sample_ms = 4, .batch = 16, .bound_ms = 200};

INSTANTIATE_TEST_SUITE_P(
    Queues, SearchOnAQueue,
    testing::Values(Case{"OneByOneLong", one_by_one, 600, 0.03}, Case{"OneByOneShort", one_by_one, 12, 0.08},
                    Case{"BatchingLong", batching, 600, 0.03}, Case{"BatchingShort", batching, 12, 0.08},
                    Case{"TightBoundLong", tight, 600, 0.08}, Case{"TightBoundShort", tight, 12, 0.15},
                    Case{"LimitedByBacklogLong", loose, 600, 0.03},
                    Case{"LimitedByBacklogShort", loose, 12, 0.08},
                    Case{"AboveTheMeasuredCapacityLong", loose, 600, 0.03, 0.85},
                    Case{"AboveTheMeasuredCapacityShort", loose, 12, 0.08, 0.85},
                    Case{"FarBelowTheMeasuredCapacity", one_by_one, 600, 0.03, 2}),
    [](const auto& test) { return test.param.name; });

TEST(SearchOnASlowQueue, StopsAndNamesADurationThatWorks) {
  const SimulatedQueue slow{.sample_ms = 300, .bound_ms = 20'000};
  for (int seed = 1; seed <= seeds; ++seed) {
    const Searched first = search(slow, {slow.capacity_per_s(), 4}, seed);
    EXPECT_EQ(first.full_runs(), 1);
    EXPECT_FALSE(first.bracket.valid_per_s);
    ASSERT_TRUE(first.last.duration_needed_s) << "seed " << seed;
    const double needed_s = *first.last.duration_needed_s;
    EXPECT_THAT(first.last.reasons,
                testing::Contains(testing::HasSubstr(fmt::format("--duration {}", needed_s))));
    EXPECT_TRUE(search(slow, {slow.capacity_per_s(), needed_s}, seed).bracket.valid_per_s);
  }
}

TEST(SearchOnASlowQueue, GoesOnIfTheUserAsksForEnoughRequests) {
  const SimulatedQueue slow{.sample_ms = 300, .bound_ms = 20'000};
  EXPECT_TRUE(search(slow, {slow.capacity_per_s(), 4, 700}, 1).bracket.valid_per_s);
}

}  // namespace
}  // namespace hpinfer::verdict

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "measure/concurrency_trials.hpp"
#include "measure/expected_time.hpp"
#include "measure/scenarios.hpp"

namespace hpinfer::measure {
namespace {

using records::Scenario;
using records::TestSettings;

TEST(Concurrency, RisesWhileThatGainsAndNoRequestFails) {
  const auto saturating_at = [](double most) {
    return [most](int tried) { return std::min<double>(tried, most); };
  };
  EXPECT_EQ(choose_concurrency(1, 10'000, saturating_at(16)), 16);
  EXPECT_EQ(choose_concurrency(1, 10'000, saturating_at(17)), 64);
  EXPECT_EQ(choose_concurrency(3, 10'000, saturating_at(1e9)), 3 * 1024);
  EXPECT_EQ(choose_concurrency(1, 200, saturating_at(1e9)), 64);
  EXPECT_EQ(choose_concurrency(1, 10'000, [](int tried) { return tried < 10 ? tried : 0; }), 4);
  EXPECT_EQ(choose_concurrency(2, 10'000, [](int) { return 0; }), 2);
}

TEST(Capacity, ComesFromAValidOfflineTestOfTheSameWork) {
  const records::TestResult earlier{.settings = {.batch = 32, .duration_s = 60}, .valid = true};
  const TestSettings wanted{.scenario = Scenario::server, .load = 0.5, .latency_bound_ms = 15};
  EXPECT_TRUE(shows_capacity(earlier, wanted));
  EXPECT_TRUE(shows_capacity(earlier, {.batch = 32}));
  EXPECT_FALSE(shows_capacity(earlier, {.batch = 8}));
  EXPECT_FALSE(shows_capacity(earlier, {.placement = records::Placement::local}));
  EXPECT_FALSE(shows_capacity({.settings = earlier.settings}, wanted));
  EXPECT_FALSE(shows_capacity({.settings = wanted, .valid = true}, wanted));
}

TEST(Capacity, OfATestThatChoseItsRouteServesAnotherThatWill) {
  records::TestResult earlier{.settings = {.transport = records::TransportKind::nccl}, .valid = true};
  EXPECT_FALSE(shows_capacity(earlier, {}));
  earlier.route_trials.emplace_back();
  EXPECT_TRUE(shows_capacity(earlier, {}));
}

TEST(ExpectedTime, CountsWarmUpLeastRequestsAndOnlyUnfinishedRuns) {
  EXPECT_DOUBLE_EQ(expected_time(TestSettings{.duration_s = 600}).most_s, 605);
  const TestSettings slow{
      .scenario = Scenario::server, .duration_s = 20, .min_requests = 600, .rate_per_s = 2};
  EXPECT_DOUBLE_EQ(expected_time(slow).least_s, 301);
  preflight::RankTest resumed;
  resumed.settings = {.transport = records::TransportKind::mpi, .duration_s = 20, .repeat = 5};
  resumed.finished_runs = 3;
  EXPECT_DOUBLE_EQ(expected_time(std::vector<preflight::ReadyTest>{{resumed}}).most_s, 42);
}

}  // namespace

}  // namespace hpinfer::measure

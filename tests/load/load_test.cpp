#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "load/arrivals.hpp"
#include "load/early_stopping.hpp"
#include "load/histogram.hpp"
#include "load/rate_search.hpp"
#include "load/statistics.hpp"

namespace hpinfer::load {
namespace {

std::vector<std::int64_t> draw_latencies(std::mt19937_64& random) {
  std::lognormal_distribution<double> shape(8 + static_cast<double>(random() % 12),
                                            0.1 + (random() % 20) * 0.1);
  std::vector<std::int64_t> latencies(1 + random() % 3000);
  for (std::int64_t& latency : latencies) latency = std::llround(std::min(shape(random), 1e13));
  return latencies;
}

TEST(Histogram, PooledPercentilesMatchASortOfAllLatencies) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::vector<std::int64_t> all;
    std::vector<std::int64_t> counts(Histogram().counts().size());
    double sum_ns = 0;
    for (int rank = 0; rank < 3; ++rank) {
      Histogram own;
      for (const std::int64_t latency : draw_latencies(random)) own.record(all.emplace_back(latency));
      std::ranges::transform(counts, own.counts(), counts.begin(), std::plus());
      sum_ns += own.moments().sum_ns;
    }
    std::ranges::sort(all);
    const Histogram pooled(counts,
                           {sum_ns, static_cast<double>(all.front()), static_cast<double>(all.back())});
    ASSERT_EQ(pooled.count(), std::ssize(all));
    for (const double share : {0.0, 0.5, 0.9, 0.99, 0.999}) {
      const double exact_ms = static_cast<double>(all[static_cast<std::size_t>(share * all.size())]) * 1e-6;
      EXPECT_GE(pooled.percentile_ms(share), exact_ms);
      EXPECT_LE(pooled.percentile_ms(share), exact_ms * 1.001);
    }
    for (const records::HistogramBin& bin : pooled.bins(0, 128)) {
      const auto up_to = [&](double ms) { return std::ranges::upper_bound(all, std::llround(ms * 1e6)); };
      EXPECT_EQ(bin.count, up_to(bin.upper_ms) - up_to(bin.lower_ms));
    }
  }
}

TEST(Histogram, MeanIsExactWhereASumOfIntegersWouldWrap) {
  Histogram histogram;
  EXPECT_FALSE(histogram.summary());
  for (int count = 0; count < 200'000; ++count) histogram.record(50'000'000'000'000);
  EXPECT_NEAR(histogram.summary()->mean_ms, 5e7, 1);
  EXPECT_DOUBLE_EQ(histogram.summary()->p99_ms, 5e7);
}

// The counts that MLPerf's LoadGen requires.
TEST(EarlyStopping, MatchesLoadGen) {
  const std::vector<std::int64_t> late{0,  1,  2,   3,   4,   5,    6,    7,     8,     9,
                                       10, 11, 12,  13,  14,  15,   16,   17,    18,    19,
                                       20, 50, 100, 200, 500, 1000, 5000, 10000, 100000};
  const std::vector<std::pair<double, std::vector<std::int64_t>>> required{
      {0.90, {44,  64,  81,  97,  113, 127, 142, 156,  170,  183,  197,   210,   223,    236,    249,
              262, 275, 287, 300, 312, 325, 681, 1246, 2337, 5518, 10722, 51585, 102231, 1007003}},
      {0.97, {152, 219, 277, 332,  383,  433,  482,  529,  576,  622,   667,   712,    756,    800,    843,
              886, 929, 971, 1014, 1056, 1097, 2293, 4182, 7831, 18458, 35831, 172149, 341053, 3357566}},
      {0.99,
       {459,  662,  838,  1001, 1157, 1307, 1453, 1596,  1736,  1874,  2010,   2144,   2277,    2409,    2539,
        2669, 2798, 2925, 3052, 3179, 3304, 6898, 12571, 23527, 55427, 107569, 516615, 1023394, 10073443}}};
  for (const auto& [percentile, counts] : required) {
    for (std::size_t row = 0; row < late.size(); ++row) {
      EXPECT_EQ(requests_required(percentile, late[row]), counts.at(row));
      EXPECT_EQ(late_allowed(percentile, counts.at(row)), late[row]);
      EXPECT_EQ(late_allowed(percentile, counts.at(row) - 1).value_or(-1), late[row] - 1);
    }
  }
}

TEST(EarlyStopping, DropsAsManyRequestsAsPublishedLogsDo) {
  EXPECT_EQ(*late_allowed(0.9, 1'167'425) - 1, 115'987);
  EXPECT_EQ(*late_allowed(0.99, 408'675) - 1, 3'938);
}

TEST(Arrivals, OfSeveralClientsAddUpToOnePoissonStream) {
  constexpr double rate = 4000;
  std::vector<double> times;
  for (int client = 0; client < 4; ++client) {
    for (Arrivals own(rate / 4, 7, 0, client); own.next_ns() < 5e9; own.advance())
      times.push_back(own.next_ns());
  }
  std::ranges::sort(times);
  std::vector<double> gaps;
  for (std::size_t index = 1; index < times.size(); ++index) gaps.push_back(times[index] - times[index - 1]);
  std::ranges::sort(gaps);
  const auto count = static_cast<double>(gaps.size());
  double distance = 0;
  for (std::size_t index = 0; index < gaps.size(); ++index) {
    const double exponential = 1 - std::exp(-rate * gaps[index] * 1e-9);
    distance = std::max(distance, std::abs(exponential - static_cast<double>(index) / count));
  }
  EXPECT_LT(distance, 1.63 / std::sqrt(count)) << "Kolmogorov-Smirnov at 1%";
}

TEST(Arrivals, FollowTheSeed) {
  EXPECT_EQ(Arrivals(1, 7, 0, 0).next_ns(), Arrivals(1, 7, 0, 0).next_ns());
  EXPECT_NE(Arrivals(1, 7, 0, 0).next_ns(), Arrivals(1, 7 + 0x1'0000'0000, 0, 0).next_ns());
  EXPECT_NE(Arrivals(1, 7, 0, 0).next_ns(), Arrivals(1, 7, 1, 0).next_ns());
}

/// It has sharp limits, and says nothing of how near a run came to them.
struct SimulatedSystem {
  double short_trials_pass_below;
  double full_runs_pass_below;
  RateEvidence failure;
  int trials = 0;
  std::vector<double> full_runs;

  records::RateBracket search() {
    return search_rate({.capacity_per_s = 1000, .duration_s = 600}, [&](const RateTrial& trial) {
      const bool is_short = trial.kind == RateTrial::Kind::short_trial;
      if (is_short) {
        ++trials;
      } else {
        full_runs.push_back(trial.rate_per_s);
      }
      const bool passed = trial.rate_per_s < (is_short ? short_trials_pass_below : full_runs_pass_below);
      RateEvidence evidence = passed ? RateEvidence{.passed = true} : failure;
      evidence.rate_per_s = trial.rate_per_s;
      evidence.requests = 100'000;
      return evidence;
    });
  }
};

TEST(RateSearch, BracketsASharpLimit) {
  for (const double limit : {200.0, 431.0, 799.0, 801.0, 990.0, 1100.0}) {
    SimulatedSystem system{limit, limit};
    const records::RateBracket bracket = system.search();
    EXPECT_LE(system.trials, most_short_trials);
    EXPECT_THAT(bracket.valid_per_s,
                testing::Optional(testing::AllOf(testing::Lt(limit), testing::Gt(0.96 * limit))));
    EXPECT_THAT(bracket.invalid_per_s,
                testing::Optional(testing::AllOf(testing::Ge(limit), testing::Lt(1.05 * limit))));
  }
}

TEST(RateSearch, BacksOffFromOptimisticTrialsThreeTimesAtMost) {
  SimulatedSystem optimistic{800, 650};
  EXPECT_THAT(optimistic.search().valid_per_s, testing::Optional(testing::Lt(650)));

  SimulatedSystem never{800, 0};
  EXPECT_FALSE(never.search().valid_per_s);
  EXPECT_EQ(never.full_runs.size(), 4);
}

TEST(RateSearch, GivesUpOnABoundThatNoRequestMeets) {
  SimulatedSystem system{0, 0, {.all_late = true}};
  system.search();
  EXPECT_EQ(system.trials, 1);
  EXPECT_EQ(system.full_runs.size(), 1);
}

TEST(RateSearch, EndsAtAWrongAnswer) {
  SimulatedSystem system{800, 0, {.wrong_answers = true}};
  EXPECT_FALSE(system.search().valid_per_s);
  EXPECT_EQ(system.full_runs.size(), 1);
}

TEST(Statistics, RepeatsGetStudentsInterval) {
  const records::RepeatSummary summary = summarise(std::vector{9.0, 10.0, 11.0});
  EXPECT_DOUBLE_EQ(summary.mean, 10);
  EXPECT_DOUBLE_EQ(summary.deviation, 1);
  EXPECT_NEAR(summary.ci95_high, 10 + 4.303 / std::sqrt(3), 1e-3);
  EXPECT_NEAR(summary.ci95_low, 10 - 4.303 / std::sqrt(3), 1e-3);
}

TEST(Statistics, TrendFindsASlope) {
  Trend trend;
  trend.add(0, 5);
  EXPECT_FALSE(trend.slope());
  for (int x = 1; x < 100; ++x) trend.add(x, 5 + 0.02 * x);
  EXPECT_NEAR(*trend.slope(), 0.02, 1e-12);
}

}  // namespace
}  // namespace hpinfer::load

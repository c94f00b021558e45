#include <gmock/gmock.h>

#include <cmath>

#include "verdict/output_check.hpp"
#include "verdict/repeats.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::verdict {
namespace {

using records::Scenario;
using records::TestResult;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(OutputCheck, MeasuresErrorAgainstTheSpreadNotTheSize) {
  // Each output lies 1 from the centre, which is far from the origin.
  const OutputCheck check({{1001, 500}, {999, 500}, {1000, 501}, {1000, 499}});
  EXPECT_DOUBLE_EQ(check.output_error(0, std::vector{1001.0F, 500.0F}), 0);
  EXPECT_DOUBLE_EQ(check.output_error(0, std::vector{1001.0F, 500.25F}), 0.25);
  EXPECT_DOUBLE_EQ(check.output_error(0, std::vector{999.0F, 500.0F}), 2);
  EXPECT_EQ(check.output_error(0, std::vector{std::nanf(""), 500.0F}), worst_output_error);
  EXPECT_EQ(check.output_error(0, std::vector{1001.0F}), worst_output_error);
}

TEST(OutputCheck, RefusesAModelWhoseOutputsDoNotDiffer) {
  EXPECT_THROW(OutputCheck({{1, 2}, {1, 2}}), std::runtime_error);
}

TestResult healthy_server_run(int ranks = 2) {
  TestResult test{.settings = {.scenario = Scenario::server, .latency_bound_ms = 15},
                  .residual_limit = 0.1,
                  .duration_s = 10,
                  .requests = 1000 * ranks,
                  .over_bound = 0,
                  .latency_growth = 0.001,
                  .latency = records::LatencySummary{.p99_ms = 20}};
  for (int rank = 0; rank < ranks; ++rank) {
    test.ranks.push_back({.rank = rank,
                          .issued = 1000,
                          .requests = 1000,
                          .serves = true,
                          .served = 1000,
                          .probes = 30,
                          .residual = 0.02});
  }
  return test;
}

std::vector<std::string> reasons_for(TestResult test) {
  std::vector<std::string> hosts;
  hosts.reserve(test.ranks.size());
  for (const records::RankRow& row : test.ranks) hosts.push_back("n" + std::to_string(row.rank));
  judge(test, hosts);
  EXPECT_EQ(test.valid, test.reasons.empty());
  return test.reasons;
}

TEST(Validity, EarlyStoppingIsStricterThanThePercentile) {
  TestResult test = healthy_server_run();
  test.over_bound = 9;
  EXPECT_THAT(reasons_for(test), IsEmpty());
  test.over_bound = 10;
  EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("needs 2010 requests")));
  test.over_bound = 20;
  EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("over the bound of 15 ms")));
}

TEST(Validity, OneLateServerFailsARunThatPassesAsAWhole) {
  TestResult test = healthy_server_run(100);
  test.over_bound = test.ranks[7].served_late = 50;
  EXPECT_THAT(reasons_for(test), IsEmpty());
  test.over_bound = test.ranks[7].served_late = 51;
  EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("rank 7 on n7 was late")));
}

TEST(Validity, ABacklogFailsARunThatIsStillWithinItsBound) {
  TestResult test = healthy_server_run();
  test.latency_growth = 0.011;
  EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("backlog")));
}

TEST(Validity, EachKindOfWrongAnswerNamesItsRank) {
  const auto after = [](void (*damage)(records::RankRow&)) {
    TestResult test = healthy_server_run();
    damage(test.ranks[1]);
    return reasons_for(test);
  };
  const auto names_rank = ElementsAre(HasSubstr("rank 1 on n1"));
  EXPECT_THAT(after([](records::RankRow& row) { row.wrong_ids = 1; }), names_rank);
  EXPECT_THAT(after([](records::RankRow& row) { row.wrong_checksums = 1; }), names_rank);
  EXPECT_THAT(after([](records::RankRow& row) { row.residual = 0.11; }), names_rank);
  EXPECT_THAT(after([](records::RankRow& row) { row.probes = 0; }), names_rank);
  EXPECT_THAT(after([](records::RankRow& row) { row.issued = 1001; }), names_rank);
}

TEST(Validity, ReasonsDoNotGrowWithTheMachine) {
  TestResult test = healthy_server_run(5000);
  for (records::RankRow& row : test.ranks) row.residual = 1;
  EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("4996 more ranks")));
}

TEST(Validity, StreamsNeedEnoughRequestsForTheirPercentile) {
  for (const auto& [scenario, needed] :
       {std::pair{Scenario::single_stream, 64}, {Scenario::multi_stream, 662}}) {
    TestResult test = healthy_server_run();
    test.settings.scenario = scenario;
    test.requests = needed;
    EXPECT_THAT(reasons_for(test), IsEmpty());
    test.requests = needed - 1;
    EXPECT_THAT(reasons_for(test), ElementsAre(HasSubstr("early stopping")));
  }
}

TEST(Validity, ATrialIsHeldToWhatTheFullRunWillAllow) {
  TestResult trial = healthy_server_run();
  trial.over_bound = 12;
  EXPECT_FALSE(trial_passes(trial, 2000));
  EXPECT_TRUE(trial_passes(trial, 100'000));
}

TEST(Validity, TakesASampleOfTheInputs) {
  const std::array<std::string, 1> hosts{"a"};
  TestResult test{.settings = {.inputs = "photos"}, .requests = 1, .samples = 1, .ranks = {{.probes = 1}}};
  judge(test, hosts);
  EXPECT_THAT(test.reasons, testing::ElementsAre(testing::HasSubstr("only check samples")));
  test.samples = 2;
  judge(test, hosts);
  EXPECT_TRUE(test.valid);
  TestResult empty;
  judge(empty, hosts);
  EXPECT_FALSE(empty.valid);
}

TEST(Repeats, HaveNoIntervalBelowZero) {
  const std::vector<TestResult> runs{{.valid = true, .samples_per_s = 10},
                                     {.valid = true, .samples_per_s = 30}};
  const records::RepeatSummary summary = summarise_repeats(runs).at(0);
  EXPECT_EQ(summary.ci95_low, 0);
  EXPECT_NEAR(summary.ci95_high, 20 + 12.706 * 10, 0.01);
}

TEST(Repeats, LeaveInvalidRunsOut) {
  const std::vector<TestResult> runs{{.valid = true, .samples_per_s = 10},
                                     {.valid = false, .samples_per_s = 99},
                                     {.valid = true, .samples_per_s = 12},
                                     {.test_index = 1, .valid = true, .samples_per_s = 5}};
  const auto summaries = summarise_repeats(runs);
  ASSERT_EQ(summaries.size(), 1);
  EXPECT_EQ(summaries[0].runs, 2);
  EXPECT_DOUBLE_EQ(summaries[0].mean, 11);
}

}  // namespace
}  // namespace hpinfer::verdict

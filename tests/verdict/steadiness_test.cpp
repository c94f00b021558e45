#include <gmock/gmock.h>

#include <utility>
#include <vector>

#include "verdict/steadiness.hpp"

namespace hpinfer::verdict {
namespace {

/// By Little's law, the latency follows from the users and their rate.
TestResult closed_loop(int users, double samples_per_s) {
  return {.settings = {.scenario = Scenario::users, .duration_s = 60, .concurrency = users},
          .valid = true,
          .duration_s = 60,
          .samples_per_s = samples_per_s,
          .latency = LatencySummary{.mean_ms = 1e3 * users / samples_per_s},
          .users = records::UserFigures{.steady = true,
                                        .filled = true,
                                        .longest_request_s = users / samples_per_s,
                                        .drift = 0.02,
                                        .drift_limit = 0.1}};
}

std::string end_of_curve(const std::vector<double>& rates) {
  std::vector<TestResult> runs{closed_loop(1, 1e9)};  // of another curve
  for (const double rate : rates) {
    runs.push_back(closed_loop(1U << (runs.size() - 1), rate));
    runs.back().test_index = static_cast<int>(runs.size()) - 1;
  }
  return why_curve_ends(runs, 1, static_cast<int>(runs.size())).value_or("");
}

TEST(Steadiness, TakesAFullSystemAWholeAnswerAndAnEvenRate) {
  const auto reasons = [](TestResult test) {
    judge_steadiness(test);
    EXPECT_EQ(test.users->steady, test.reasons.empty());
    return test.reasons;
  };
  const auto says = [](const char* words) { return testing::ElementsAre(testing::HasSubstr(words)); };
  TestResult test = closed_loop(50, 1);
  EXPECT_THAT(reasons(test), testing::IsEmpty());
  EXPECT_THAT(reasons(closed_loop(100, 1)),
              says("took 100 s, which is longer than the window. Use a duration of 150 s"));
  test.users->drift = -0.2;
  EXPECT_THAT(reasons(test), says("never became steady: the rate fell by 20%"));
  test.users->filled = false;
  EXPECT_THAT(reasons(test), says("not yet filled"));
}

TEST(Curve, EndsWhenFourTimesTheUsersGainUnderATenth) {
  EXPECT_EQ(end_of_curve({}), "");
  EXPECT_EQ(end_of_curve({10, 10}), "");
  EXPECT_EQ(end_of_curve({10, 10, 19, 20}), "");
  EXPECT_EQ(end_of_curve({10, 19, 20, 20.5}), "it is saturated: 8 users got 1.08 times the throughput of 2");
}

TEST(Curve, EndsBeforeItsAnswersOutlastTheWindow) {
  EXPECT_EQ(end_of_curve({0.05, 0.07}), "");
  EXPECT_THAT(end_of_curve({0.05, 0.06}), testing::HasSubstr("a request took 33.3 s"));
}

TEST(Curve, EndsAtAFaultButNotAtADrift) {
  std::vector runs{closed_loop(1, 10)};
  runs[0].valid = false;
  runs[0].users->drift = 0.5;
  judge_steadiness(runs[0]);
  EXPECT_EQ(why_curve_ends(runs, 0, 1), std::nullopt);
  runs[0].reasons.emplace_back("3 requests failed");
  EXPECT_EQ(why_curve_ends(runs, 0, 1), "the run with 1 user(s) was invalid");
}

}  // namespace
}  // namespace hpinfer::verdict

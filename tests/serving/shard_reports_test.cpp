#include "serving/shard_reports.hpp"

#include <gmock/gmock.h>

namespace hpinfer::serving {
namespace {

using testing::ElementsAre;

TEST(ShardReports, MergeIntoTheBestTokenAndSpoilAChecksumThatTheyDisagreeOn) {
  const std::vector<ShardReport> reports{
      {.choices = {{1, 3}, {5, 4}}, .checksums = {11, 22}, .logits = {{1, 2}}},
      {.choices = {{2, 103}, {5, 104}}, .checksums = {11, 23}, .logits = {{3}}}};
  const MergedReport merged = merge({}, models::layout_of(2), reports);
  EXPECT_THAT(merged.tokens, ElementsAre(103, 4));
  EXPECT_THAT(merged.checksums, ElementsAre(11, testing::Ne(22)));
  EXPECT_THAT(merged.logits, ElementsAre(ElementsAre(1, 2, 3)));
}

TEST(ShardReports, JoinTheStagesPicksAndBlameTheStageThatDidNotGetOrChangeItsRows) {
  const engine::Step step{.parts = {{.rows = 2, .wants_picks = true}}};
  const std::vector<ShardReport> reports{
      {.picks = {{1, 2, 11, 12}}, .entering_checksums = {5}, .leaving_checksums = {6}},
      {.picks = {{3, 13}}, .entering_checksums = {6}, .leaving_checksums = {6}},
      {.picks = {{4, 14}}, .entering_checksums = {6}, .leaving_checksums = {7}},
      {.choices = {{0, 9}}, .picks = {{5, 15}}, .entering_checksums = {8}, .leaving_checksums = {9}}};
  const MergedReport merged = merge(step, models::layout_of(1, 1, 4), reports);
  EXPECT_THAT(merged.tokens, ElementsAre(9));
  EXPECT_THAT(merged.picks, ElementsAre(ElementsAre(1, 2, 3, 4, 5, 11, 12, 13, 14, 15)));
  const auto wrong = [](int count) { return testing::Field(&Faults::wrong_handovers, count); };
  EXPECT_THAT(merged.faults, ElementsAre(wrong(0), wrong(1), wrong(0), wrong(1)));
}

}  // namespace
}  // namespace hpinfer::serving

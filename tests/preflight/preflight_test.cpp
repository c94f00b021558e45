#include <gmock/gmock.h>

#include <optional>
#include <utility>

#include "preflight/model_split.hpp"
#include "preflight/steps.hpp"

namespace hpinfer::preflight {
namespace {

using testing::HasSubstr;
using testing::Optional;

/// In 16 bits, the 70.6 billion weights of Llama 3.1 70B take 141 GB.
Split split_70b(double free_gb, int ranks, std::optional<int> shards = std::nullopt) {
  static const auto model = models::open_model({.model = "llama3.1-70b"});
  return split_model(
      {*model, kernels::DataType::fp16, true, static_cast<std::size_t>(free_gb * 1e9), ranks, shards, 256});
}

TEST(ModelSplit, TakesTheFewestRanksThatHoldTheModelAndStaysWithinTheirMemory) {
  for (const auto& [free_gb, shards] : {std::pair(190, 1), {84, 2}, {48, 4}, {24, 8}}) {
    const Split split = split_70b(free_gb, 8);
    EXPECT_EQ(split.problem, "");
    EXPECT_EQ(split.shards, shards);
    EXPECT_GT(split.bytes, 141e9 / shards);
    EXPECT_LT(split.bytes, free_gb * 1e9);
  }
}

TEST(ModelSplit, ARefusalNamesTheSizesThatWork) {
  EXPECT_THAT(split_70b(84, 8, 3).problem, HasSubstr("heads; tensor_parallel can be 2, 4, 8 here"));
  EXPECT_THAT(split_70b(84, 6, 4).problem, HasSubstr("6 rank(s) that serve; tensor_parallel can be 2 here"));
  EXPECT_THAT(split_70b(48, 2).problem, HasSubstr("tensor_parallel 4 or 8 would fit"));
  EXPECT_THAT(split_70b(16, 8).problem, HasSubstr("even the widest split"));
}

TEST(RequestShortage, IsForeseenWhereTheRateIsKnown) {
  records::TestSettings test{.scenario = records::Scenario::server, .duration_s = 10, .rate_per_s = 45};
  EXPECT_THAT(foresee_request_shortage({RankTest{{{test}}}}, 1), Optional(HasSubstr("fewer than the 459")));
  test.min_requests = 459;
  EXPECT_FALSE(foresee_request_shortage({RankTest{{{test}}}}, 1));
  test = {.scenario = records::Scenario::server, .duration_s = 10, .rate_per_s = 46};
  EXPECT_FALSE(foresee_request_shortage({RankTest{{{test}}}}, 1));
}

TEST(RequestShortage, MoreStreamsEndIt) {
  const records::TestSettings test{
      .model = "delay", .scenario = records::Scenario::single_stream, .batch = 1, .service_time_ms = 250};
  EXPECT_THAT(foresee_request_shortage({RankTest{{{test}}}}, 1), Optional(HasSubstr("fewer than the 64")));
  EXPECT_FALSE(foresee_request_shortage({RankTest{{{test}}}}, 2));
}

}  // namespace

}  // namespace hpinfer::preflight

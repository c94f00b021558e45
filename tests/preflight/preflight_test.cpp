#include <gmock/gmock.h>

#include <optional>
#include <utility>

#include "preflight/model_split.hpp"
#include "preflight/steps.hpp"

namespace hpinfer::preflight {
namespace {

using testing::HasSubstr;
using testing::Optional;

using models::layout_of;

Split split_of(const TestSettings& settings, double free_gb, std::vector<int> node_ranks) {
  const auto model = models::open_model(settings);
  return split_model({*model, settings, kernels::DataType::fp16, true,
                      static_cast<std::size_t>(free_gb * 1e9), std::move(node_ranks)});
}

/// In 16 bits, the 70.6 billion weights of Llama 3.1 70B take 141 GB.
Split split_70b(double free_gb, int ranks, std::optional<int> shards = std::nullopt) {
  return split_of({.model = "llama3.1-70b", .tensor_parallel = shards}, free_gb, {ranks});
}

TEST(ModelSplit, TakesTheFewestRanksThatHoldTheModelAndStaysWithinTheirMemory) {
  for (const auto& [free_gb, shards] : {std::pair(190, 1), {84, 2}, {48, 4}, {24, 8}}) {
    const Split split = split_70b(free_gb, 8);
    EXPECT_EQ(split.problem, "");
    EXPECT_EQ(split.layout, layout_of(shards));
    EXPECT_GT(split.bytes, 141e9 / shards);
    EXPECT_LT(split.bytes, free_gb * 1e9);
  }
}

TEST(ModelSplit, KeepsTensorParallelismInsideANodeUnlessItIsAskedFor) {
  EXPECT_EQ(split_of({.model = "llama3.1-70b"}, 84, {1, 1}).layout, layout_of(1, 1, 2));
  EXPECT_EQ(split_of({.model = "llama3.1-70b", .tensor_parallel = 2}, 84, {1, 1}).layout, layout_of(2));
  // 812 GB of weights.
  const Split largest = split_of({.model = "llama3.1-405b"}, 84, {4, 4, 4, 4});
  EXPECT_EQ(largest.layout, layout_of(4, 1, 4));
  EXPECT_EQ(largest.limits.steps_in_flight, 4);
  EXPECT_THAT(largest.bytes, testing::AllOf(testing::Gt(812e9 / 16), testing::Lt(84e9)));
}

TEST(ModelSplit, SharesTheExpertsFirst) {
  // 61 GB and 470 GB of weights.
  EXPECT_EQ(split_of({.model = "qwen3-30b-a3b"}, 84, {4}).layout, layout_of(1));
  EXPECT_EQ(split_of({.model = "qwen3-30b-a3b"}, 48, {4}).layout, layout_of(1, 2));
  EXPECT_EQ(split_of({.model = "qwen3-235b-a22b"}, 140, {4, 4}).layout.ranks(), 4);
  EXPECT_EQ(split_of({.model = "qwen3-235b-a22b", .expert_parallel = 16}, 84, {8, 8}).layout,
            layout_of(1, 16));
}

TEST(ModelSplit, ARefusalNamesTheLayoutsThatWork) {
  EXPECT_THAT(split_70b(84, 8, 3).problem, HasSubstr("heads; tensor_parallel can be 1, 2, 4, 8 here"));
  EXPECT_THAT(
      split_70b(84, 6, 4).problem,
      HasSubstr("6 rank(s) that serve; tensor_parallel can be 1, 2 here, and the smallest layouts that "
                "work are: tensor_parallel=2; pipeline_parallel=2; pipeline_parallel=3;"));
  EXPECT_THAT(split_70b(48, 2).problem, HasSubstr("tensor_parallel=4 would fit, given a multiple of 4"));
  EXPECT_THAT(split_70b(2, 8).problem, HasSubstr("even the widest split"));
  const auto problem = [](const TestSettings& settings) { return split_of(settings, 84, {6}).problem; };
  EXPECT_THAT(problem({.model = "moe-tiny", .expert_parallel = 3}),
              HasSubstr("the model's 16 experts; expert_parallel can be 1, 2 here"));
  EXPECT_THAT(problem({.model = "moe-tiny", .pipeline_parallel = 6}),
              HasSubstr("only 4 layers; pipeline_parallel can be 1, 2, 3 here"));
  EXPECT_THAT(problem({.model = "llama-tiny", .expert_parallel = 2}), HasSubstr("has no experts"));
  EXPECT_THAT(
      split_of({.model = "qwen3-235b-a22b", .tensor_parallel = 8}, 84, {}).problem,
      HasSubstr(
          "tensor_parallel can be 1, 2, 4 here, and the smallest layouts that work are: expert_parallel=8;"));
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

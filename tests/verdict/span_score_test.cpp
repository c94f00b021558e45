#include <gmock/gmock.h>

#include <functional>

#include "tests/acceptance/made_up_job.hpp"
#include "verdict/score.hpp"
#include "verdict/score_span.hpp"

namespace hpinfer::verdict {
namespace {

using records::Precision;
using records::ScoreClass;
using testing::DoubleEq;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

/// 2,000 tokens/s for 600 s, on 8 kW of GPUs in nodes of 12 kW.
TestResult span_run() {
  return {
      .settings = {.model = "qwen3-235b-a22b",
                   .scenario = Scenario::server,
                   .backend = BackendKind::cuda,
                   .precision = Precision::bf16,
                   .duration_s = 600,
                   .tensor_parallel = 2,
                   .ttft_bound_ms = 2000,
                   .tpot_bound_ms = 100,
                   .expert_parallel = 8,
                   .routing = records::Routing::balanced},
      .weights = "synthetic",
      .valid = true,
      .limited_by = "network",
      .duration_s = 600,
      .tflop_per_s = 700,
      .energy = {{.scope = "gpu-board", .energy_j = 600 * 8000}, {.scope = "node", .energy_j = 600 * 12000}},
      .tokens =
          records::TokenFigures{.output_tokens = 1'200'000, .tokens_per_s = 2000, .expert_group_nodes = 4}};
}

class SpanScore : public testing::Test {
 protected:
  SpanScore() { job.tests = {span_run()}; }

  records::SpanScore span() {
    add_score(job);
    return job.score.value().span.value();
  }

  TestResult& add_test() {
    job.tests.push_back(span_run());
    job.tests.back().test_index = static_cast<int>(job.tests.size()) - 1;
    return job.tests.back();
  }

  JobResult job = made_up::job(4, 4);
};

TEST_F(SpanScore, IsTheRateOfOneServerTestWithItsTokensAndLayout) {
  made_up::add_rates(job, Probe::gemm, ProbeFigure::gemm_bf16, [](int) { return 500; });
  const records::SpanScore details = span();
  EXPECT_THAT(job.score->rspan_tflop_per_s, Optional(700));
  EXPECT_THAT(job.score->rgemm_tflop_per_s, Optional(8000));
  EXPECT_FALSE(job.score->rserve_tflop_per_s);
  EXPECT_THAT(job.score->parts, IsEmpty());
  EXPECT_THAT(details.tokens_per_s, Optional(2000));
  // An hour has 7.2 million tokens and 8 kWh.
  EXPECT_THAT(details.tokens_per_kwh, Optional(DoubleEq(900'000)));
  EXPECT_EQ(details.energy_scope, "gpu-board");
  EXPECT_EQ(std::tuple(details.tensor_parallel, details.expert_parallel, details.pipeline_parallel),
            std::tuple(2, 8, 1));
  EXPECT_THAT(details.expert_group_nodes, Optional(4));
  EXPECT_TRUE(details.spans_nodes && details.official && job.official);
}

TEST_F(SpanScore, RepeatsAreAveragedInAScopeThatAllHave) {
  job.tests.push_back(span_run());
  job.tests[1].tflop_per_s = 900;
  job.tests[1].energy = {{.scope = "node", .energy_j = 600 * 6000}};
  EXPECT_EQ(span().energy_scope, "node");
  EXPECT_THAT(span().tokens_per_kwh, Optional(DoubleEq((600'000 + 1'200'000) / 2.0)));
  EXPECT_THAT(job.score->rspan_tflop_per_s, Optional(800));
  job.tests[0].energy.pop_back();
  EXPECT_FALSE(span().tokens_per_kwh);
  EXPECT_TRUE(job.official);

  job.tests[1].valid = false;
  add_score(job);
  EXPECT_FALSE(job.score);
  EXPECT_THAT(job.unofficial_reasons, ElementsAre("INVALID: qwen3-235b-a22b Server"));
}

TEST_F(SpanScore, ADepartureFromTheRulesKeepsItsFigureAndIsNamed) {
  const std::vector<std::pair<std::string, std::function<void(TestResult&)>>> departures{
      {"two nodes", [](TestResult& run) { run.tokens->expert_group_nodes = 1; }},
      {"two nodes", [](TestResult& run) { run.tokens->expert_group_nodes.reset(); }},
      {"routing", [](TestResult& run) { run.settings.routing = records::Routing::skewed; }},
      {"routing", [](TestResult& run) { run.settings.routing = records::Routing::model; }},
      {"placement", [](TestResult& run) { run.settings.placement = records::Placement::local; }},
      {"shorter than 600 s", [](TestResult& run) { run.settings.duration_s = 599; }},
      {"weights", [](TestResult& run) { run.settings.weights = records::WeightsKind::seeded; }},
      {"lengths", [](TestResult& run) { run.settings.input_tokens = 8; }},
      {"bounds", [](TestResult& run) { run.settings.tpot_bound_ms = 101; }},
      {"bounds", [](TestResult& run) { run.settings.ttft_bound_ms = 2001; }},
      {"16 or 8 bits", [](TestResult& run) { run.settings.precision = Precision::fp32; }},
      {"not a measurement", [&](TestResult& /*run*/) { job.simulation = "emulated GPUs"; }},
  };
  for (const auto& [words, depart] : departures) {
    depart(job.tests[0] = span_run());
    EXPECT_THAT(span().unofficial_reasons, ElementsAre(HasSubstr(words)));
    EXPECT_EQ(job.unofficial_reasons, span().unofficial_reasons);
    EXPECT_FALSE(span().official || job.official) << words;
    EXPECT_THAT(job.score->rspan_tflop_per_s, Optional(700));
  }
}

TEST_F(SpanScore, TakesAnOfficialTestThenTheFastestOfOneWidth) {
  add_test().tflop_per_s = 750;
  TestResult& within_nodes = add_test();
  within_nodes.tflop_per_s = 1000;
  within_nodes.tokens->expert_group_nodes = 1;
  TestResult& narrow = add_test();
  narrow.tflop_per_s = 1400;
  narrow.settings.precision = Precision::fp8;
  EXPECT_EQ(span().test_index, 1);
  EXPECT_EQ(job.score->precision_bits, 16);

  job.tests[0].valid = job.tests[1].valid = false;
  EXPECT_EQ(span().test_index, 3);
  EXPECT_EQ(job.score->precision_bits, 8);
}

TEST_F(SpanScore, TheSmallClassHasItsOwnModelLengthAndBounds) {
  TestSettings& settings = job.tests[0].settings;
  settings.model = "moe-tiny";
  settings.precision = Precision::fp32;
  settings.duration_s = job.tests[0].duration_s = 15;
  settings.tpot_bound_ms = 200;
  EXPECT_TRUE(span().official);
  EXPECT_EQ(job.score->class_, ScoreClass::small);
  add_test();
  EXPECT_EQ(span().class_, ScoreClass::full);
}

TEST_F(SpanScore, OfflineAndOutsideServersGiveNone) {
  job.tests[0].settings.scenario = Scenario::offline;
  add_test().settings.protocol = records::Protocol::openai;
  add_score(job);
  EXPECT_FALSE(job.score);
  EXPECT_THAT(job.unofficial_reasons, ElementsAre("not run: all six tests"));
}

TEST_F(SpanScore, BesideRserveEachIsJudgedForItself) {
  for (const char* model : {"resnet50", "bert-large", "llama3.1-8b"}) {
    add_test().settings = {
        .model = model, .precision = Precision::fp8, .placement = records::Placement::local};
  }
  JobResult alone = job;
  alone.tests.erase(alone.tests.begin());
  add_score(alone);
  EXPECT_TRUE(span().official);
  EXPECT_FALSE(job.official);
  EXPECT_EQ(job.unofficial_reasons, alone.unofficial_reasons);
  EXPECT_EQ(job.score->rlocal_tflop_per_s, alone.score.value().rlocal_tflop_per_s);
  EXPECT_EQ(std::pair(job.score->precision_bits, span().precision_bits), std::pair(8, 16));
}

TEST(UnofficialLayout, IsForeseenFromTheNodeOfEachRank) {
  const auto foresee = [](int tensor, int expert, int pipeline, const std::vector<int>& nodes) {
    TestSettings settings = span_run().settings;
    settings.tensor_parallel = tensor;
    settings.expert_parallel = expert;
    settings.pipeline_parallel = pipeline;
    return foresee_unofficial_layout(settings, nodes).value_or("");
  };
  const std::vector<int> two_of_four{0, 1, 0, 1, 0, 1, 0, 1};
  EXPECT_EQ(foresee(1, 8, 1, two_of_four), "");
  EXPECT_EQ(foresee(4, 2, 1, two_of_four), "");
  EXPECT_THAT(foresee(1, 4, 1, two_of_four), HasSubstr("expert_parallel above the 4 rank(s) of a node"));
  // The copy spans nodes, but each stage's experts share one.
  EXPECT_THAT(foresee(2, 2, 2, two_of_four), HasSubstr("UNOFFICIAL"));
  // Only the middle group crosses.
  EXPECT_THAT(foresee(1, 2, 1, {0, 0, 0, 1, 1, 1}), HasSubstr("UNOFFICIAL"));
  EXPECT_THAT(foresee(1, 2, 1, {0, 0}), HasSubstr("run on two nodes or more"));
  // A dry run on one rank.
  EXPECT_THAT(foresee(2, 4, 2, {0}), HasSubstr("only on nodes of fewer than 8 ranks"));
  EXPECT_THAT(foresee(4, 1, 2, {0}), HasSubstr("UNOFFICIAL"));

  EXPECT_FALSE(foresee_unofficial_layout({.model = "moe-tiny", .scenario = Scenario::server}, two_of_four));
}

}  // namespace
}  // namespace hpinfer::verdict

#include "verdict/score.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/acceptance/made_up_job.hpp"

namespace hpinfer::verdict {
namespace {

using records::Placement;
using records::Precision;
using records::Scenario;
using records::TestResult;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

auto about(double value) { return Optional(DoubleNear(value, 1e-9)); }

/// Tests 0 to 2 are Server at 100, 200 and 400 TFLOP/s, and 3 to 5 Offline at 300, 600 and 1200.
class Score : public testing::Test {
 protected:
  Score() {
    for (int index = 0; index < 6; ++index) {
      const bool server = index < 3;
      TestResult run{.test_index = index,
                     .settings = {.model = std::array{"resnet50", "bert-large", "llama3.1-8b"}.at(index % 3),
                                  .scenario = server ? Scenario::server : Scenario::offline,
                                  .backend = records::BackendKind::cuda,
                                  .precision = index % 2 == 0 ? Precision::fp16 : Precision::bf16,
                                  .placement = server ? Placement::spread : Placement::local,
                                  .duration_s = 600},
                     .weights = "synthetic",
                     .valid = true,
                     .limited_by = server ? "network" : "device",
                     .duration_s = 600,
                     .tflop_per_s = (server ? 100 : 300) * std::exp2(index % 3),
                     .energy = {{.scope = "gpu-board", .energy_j = 600 * 1000},
                                {.scope = "node", .energy_j = 600 * 4000}}};
      job.tests.push_back(run);
    }
    job.tests[0].settings.latency_bound_ms = 15;
    job.tests[1].settings.latency_bound_ms = 130;
    job.tests[2].settings.ttft_bound_ms = 2000;
    job.tests[2].settings.tpot_bound_ms = 100;
  }

  records::Score score() {
    add_score(job);
    return job.score.value();
  }

  records::JobResult job = made_up::job(2, 2);
};

TEST_F(Score, IsTheGeometricMeanOfThreeModels) {
  made_up::add_rates(job, records::Probe::gemm, records::ProbeFigure::gemm_bf16,
                     [](int rank) { return 500 + rank; });
  made_up::add_rates(job, records::Probe::gemm, records::ProbeFigure::gemm_fp16, [](int) { return 400; });
  made_up::add_rates(job, records::Probe::gemm, records::ProbeFigure::gemm_fp32, [](int) { return 900; });
  EXPECT_THAT(score().rserve_tflop_per_s, about(200));
  EXPECT_THAT(score().rlocal_tflop_per_s, about(600));
  EXPECT_THAT(score().rgemm_tflop_per_s, about(2006));
  // 200 TFLOP/s at 1000 W.
  EXPECT_THAT(score().efficiency_gflop_per_j, about(200));
  EXPECT_EQ(score().efficiency_scope, "gpu-board");
  EXPECT_EQ(score().parts.at(1).server_limited_by, "network");
  EXPECT_FALSE(score().single_node);
  EXPECT_TRUE(job.official);
}

TEST_F(Score, EnergyScopesAreNeverMixed) {
  job.tests[1].energy.erase(job.tests[1].energy.begin());
  EXPECT_EQ(score().efficiency_scope, "node");
  EXPECT_THAT(score().efficiency_gflop_per_j, about(50));
  job.tests[2].energy.pop_back();
  EXPECT_FALSE(score().efficiency_gflop_per_j);
  EXPECT_TRUE(job.official);
}

TEST_F(Score, RepeatsAreAveragedAndOneInvalidRunSpoilsItsTest) {
  job.tests.push_back(job.tests[0]);
  job.tests.back().tflop_per_s = 1500;
  EXPECT_THAT(score().rserve_tflop_per_s, about(400));
  job.tests.back().valid = false;
  EXPECT_FALSE(score().rserve_tflop_per_s);
  EXPECT_THAT(score().rlocal_tflop_per_s, about(600));
  EXPECT_THAT(job.unofficial_reasons, ElementsAre("INVALID: resnet50 Server with spread"));
}

TEST_F(Score, AFasterTestThatBendsTheRulesDoesNotDisplaceAnOfficialOne) {
  job.tests.push_back(job.tests[0]);
  job.tests.back().test_index = 6;
  job.tests.back().tflop_per_s = 800;
  job.tests.back().settings.latency_bound_ms = 50;
  EXPECT_THAT(score().rserve_tflop_per_s, about(200));
  EXPECT_TRUE(job.official);
}

TEST_F(Score, EachDepartureFromTheRulesIsNamed) {
  const std::vector<std::pair<std::string, std::function<void(TestResult&)>>> departures{
      {"shorter than 600 s", [](TestResult& run) { run.settings.duration_s = 599; }},
      {"shorter than 600 s", [](TestResult& run) { run.duration_s = 300; }},
      {"seed", [](TestResult& run) { run.settings.seed = 2; }},
      {"weights", [](TestResult& run) { run.weights = "/models/llama"; }},
      {"lengths", [](TestResult& run) { run.settings.output_tokens = 8; }},
      {"the KV cache is in fp8", [](TestResult& run) { run.settings.kv_cache = records::Width::fp8; }},
      {"bounds", [](TestResult& run) { run.settings.tpot_bound_ms = 101; }},
      {"not run", [](TestResult& run) { run.settings.placement = Placement::local; }},
      {"not run", [](TestResult& run) { run.settings.precision = Precision::fp8; }},
      {"not run", [](TestResult& run) { run.settings.backend = records::BackendKind::cpu; }},
  };
  const TestResult proper = job.tests[2];
  for (const auto& [words, depart] : departures) {
    depart(job.tests[2] = proper);
    add_score(job);
    EXPECT_FALSE(job.official) << words;
    EXPECT_THAT(job.unofficial_reasons,
                ElementsAre(testing::AllOf(HasSubstr(words), HasSubstr(": llama3.1-8b Server with spread"))));
  }
}

TEST_F(Score, TakesAllThreeModels) {
  std::erase_if(job.tests, [](const TestResult& run) { return run.settings.model == "bert-large"; });
  add_score(job);
  EXPECT_FALSE(job.score);
  EXPECT_FALSE(job.official);
}

TEST_F(Score, RealInputsAreNotOfficial) {
  job.tests[1].settings.inputs = "ids.jsonl";
  add_score(job);
  EXPECT_THAT(job.unofficial_reasons,
              ElementsAre(HasSubstr("the inputs are not the seeded ones: bert-large")));
}

TEST_F(Score, OutsideServersAndAccuracyRunsFillNoPlace) {
  job.tests[0].settings.placement = Placement::endpoint;
  job.tests[0].endpoint.emplace();
  job.tests[3].settings.mode = records::Mode::accuracy;
  add_score(job);
  EXPECT_FALSE(job.score);
  EXPECT_THAT(job.unofficial_reasons,
              ElementsAre("not run: resnet50 Server with spread, resnet50 Offline with local",
                          HasSubstr("never official")));
}

TEST_F(Score, TheSmallClassHasItsOwnModelsLengthAndBoundsAndTakesFp32) {
  EXPECT_EQ(score().class_, records::ScoreClass::full);
  for (TestResult& run : job.tests) {
    run.settings.model = std::array{"resnet50", "bert-mini", "llama-tiny"}.at(run.test_index % 3);
    run.settings.precision = Precision::fp32;
    run.settings.duration_s = run.duration_s = 15;
  }
  job.tests[0].settings.latency_bound_ms = 3000;
  job.tests[1].settings.latency_bound_ms = 1000;
  job.tests[2].settings.tpot_bound_ms = 200;
  EXPECT_EQ(score().class_, records::ScoreClass::small);
  EXPECT_THAT(score().rserve_tflop_per_s, about(200));
  EXPECT_TRUE(job.official);

  job.tests[1].settings.latency_bound_ms = 1001;
  job.tests[5].settings.duration_s = 14;
  score();
  EXPECT_THAT(job.unofficial_reasons, ElementsAre("shorter than 15 s: llama-tiny Offline with local",
                                                  HasSubstr("looser than the rules': bert-mini Server")));
}

}  // namespace
}  // namespace hpinfer::verdict

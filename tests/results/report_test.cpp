#include "results/report.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "results/json.hpp"
#include "results/junit.hpp"
#include "results/text_layout.hpp"
#include "sample.hpp"

namespace hpinfer::results {
namespace {

using testing::HasSubstr;
using testing::Not;

/// With single spaces between columns.
std::string squeezed(const records::JobResult& result) {
  auto text = report(result);
  const auto repeats =
      std::ranges::unique(text, [](char left, char right) { return left == ' ' && right == ' '; });
  text.erase(repeats.begin(), repeats.end());
  return text;
}

TEST(Report, ShowsEachFigureInItsPlace) {
  const auto text = squeezed(sample_result());
  for (const auto* line : {
           "System name: Zürich λ, network: NDR",
           "GPUs NVIDIA H100 80GB HBM3, 85 GB, limit 700 W, driver 580.65.06 (2 ranks)",
           "1.2 resnet50 offline fp16 256 50000 409 9.50 12.0 14.5 0.0213 VALID",
           "3 .../bert-large-uncased single-stream auto - 0 - - - - - INVALID",
           "2 0.010 0.090 0.400 3.000 0.500 5.750 0.250 10.000 17.000 21.000 0.002",
           "2 10.0 500000 256 98.7% 75.3 GB 7.53 GB nccl device",
           "2 50100 50000 15.0 14.5 4100 500000 425000 0.0%",
           "2 trial 56000 2.00 112000 48.0 - - failed",
           "4 full run 9.00 10.0 90 9000 1400 61.0 passed",
           "4 2500 310 1400 2000 3 42.0 61.0 200 0 0.480",
           "4 1 2 3.00 7000 6.50 3400 2.4 TB/s 80.0% 60000 71.0%",
           "4 decode 0 40.0 25.0 10.0 3.20 1.80 335 MB 336 MB 36.0% 4.5% 0.012 186 GB",
           "Limits\n4 A slow rank is the limit.",
           "2 gpu-board nvml counter 2 12000 1200 140 0.0240 -",
           "2 cpu-package rapl counter 2 3100 310 - 0.00620 -",
           "1 samples_per_s 2 50000 14.1 49990 50010 49873 to 50127",
           "3 rank 1 on n0 answered no probe",
           "* no node energy: there are no Cray pm_counters and no ACPI power meter (tests 1.1, 1.2, 2)",
           "4 of 5 runs valid.",
           "UNOFFICIAL, and without a score: that takes the six tests of official.toml or small.toml.",
           "These are not MLPerf results.",
       }) {
    EXPECT_THAT(text, HasSubstr('\n' + std::string(line) + '\n'));
  }
  EXPECT_EQ(text.find("no node energy"), text.rfind("no node energy"));
}

TEST(Report, GivesTheMeanAndTheExtremesOfManyRanks) {
  const auto text = squeezed(sample_result(10));
  EXPECT_THAT(text, HasSubstr("\n4 decode mean 40.0 26.0 9.00 3.20 1.80 "));
  EXPECT_THAT(text, HasSubstr("\n4 decode 9 40.0 35.0 0.000 "));
  EXPECT_THAT(text, Not(HasSubstr("decode 5")));
}

TEST(Report, TellsSweepsApart) {
  records::JobResult result;
  for (const int index : {0, 1}) {
    result.tests.push_back(
        {.test_index = index, .settings = {.model = "delay", .payload_bytes = 4 + 4 * index}});
  }
  EXPECT_THAT(squeezed(result), HasSubstr("Settings that differ\n1 payload=4\n2 payload=8\n"));
  EXPECT_THAT(squeezed(result), HasSubstr("service_time=1 seed=1"));
}

TEST(Report, SaysWhenItIsPartial) {
  EXPECT_THAT(report({.runs_planned = 3}), HasSubstr("INCOMPLETE: this holds 0 of the 3 runs planned"));
}

TEST(Report, GivesTheScoreAndItsStanding) {
  records::JobResult result{.score = records::Score{16,
                                                    true,
                                                    200,
                                                    600,
                                                    2006,
                                                    150,
                                                    "gpu-board",
                                                    {{"resnet50", 0, 100, "network", 90, 3, 300, "device"}}},
                            .unofficial_reasons = {"shorter than 600 s: all six tests"}};
  for (const auto* line :
       {"Score, 16-bit, single node: Rserve 200, Rlocal 600, Rgemm 2006 TFLOP/s; 150 GFLOP/J (gpu-board)",
        "resnet50 100 network 90.0 300 device", "UNOFFICIAL shorter than 600 s: all six tests"}) {
    EXPECT_THAT(squeezed(result), HasSubstr('\n' + std::string(line) + '\n'));
  }
  result.official = true;
  EXPECT_THAT(report(result), HasSubstr("\nOFFICIAL, under ruleset 1."));
}

TEST(Report, GivesRspanAloneOrBesideRserve) {
  const records::SpanScore span{.model = "moe-tiny",
                                .class_ = records::ScoreClass::small,
                                .precision_bits = 8,
                                .official = true,
                                .expert_parallel = 4,
                                .expert_group_nodes = 2,
                                .spans_nodes = true,
                                .tokens_per_s = 500,
                                .tokens_per_kwh = 9000,
                                .energy_scope = "node",
                                .limited_by = "network"};
  records::JobResult result{.score = records::Score{.rspan_tflop_per_s = 123, .span = span},
                            .official = true};
  for (const std::string line :
       {"Rspan: OFFICIAL in the small class, under ruleset 1.",
        "Score, small class, 8-bit: Rspan 123 TFLOP/s; 500 tokens/s; 9000 tokens/kWh (node)",
        "moe-tiny 1 1 4 1 each spans 2 nodes or more network"}) {
    EXPECT_THAT(squeezed(result), HasSubstr('\n' + line + '\n'));
  }
  EXPECT_THAT(report(result), testing::Not(HasSubstr("Rserve")));

  result.score->parts = {{.model = "resnet50"}};
  result.score->span->unofficial_reasons = {"a reason"};
  EXPECT_THAT(report(result),
              HasSubstr("\nRserve: OFFICIAL, under ruleset 1.\nRspan: UNOFFICIAL a reason\n"));
}

TEST(Junit, KeepsNamesAndMessagesAsText) {
  const records::NodeCheck check{
      .host = "a\"<b>&\x01", .outcome = records::Outcome::fail, .detail = "</x>\xff"};
  const auto xml = to_junit({.acceptance = records::Acceptance{.checks = {check}}});
  EXPECT_THAT(xml, HasSubstr(R"(<testsuite name="a&quot;&lt;b&gt;&amp; " tests="1" failures="1")"));
  EXPECT_THAT(xml, HasSubstr("<failure message=\"&lt;/x&gt;\uFFFD\"/>"));
}

TEST(Report, KeepsItsSizeWhateverTheRanksSay) {
  const auto lines_at = [](int ranks) {
    auto result = sample_result(ranks);
    result.system.push_back({"long", std::string(300, 'x')});
    records::Acceptance& acceptance = result.acceptance.emplace();
    for (auto& rank : result.ranks) {
      acceptance.suspects.push_back({.rank = rank.rank, .host = rank.host, .reason = "slow"});
      acceptance.checks.push_back({.node = rank.node, .outcome = records::Outcome::fail});
      acceptance.exclude += "some-node,";
      rank.power_limit_w = 100 + rank.rank;
      result.tests[0].reasons.push_back("rank " + std::to_string(rank.rank) + " was late");
      result.notes.push_back("rank " + std::to_string(rank.rank) + " was hot");
    }
    std::istringstream text(report(result));
    int lines = 0;
    for (std::string line; std::getline(text, line); ++lines) EXPECT_LE(line.size(), 120) << line;
    return lines;
  };
  EXPECT_EQ(lines_at(64), lines_at(4096));
}

TEST(Report, KeepsControlCharactersFromTheTerminal) {
  const std::string label = "a\x1b[2J\r\a\x7f\xc2\x9bz";
  auto result = sample_result();
  result.system = result.libraries = {{label, label}};
  result.notes = result.tests[0].reasons = {label};
  result.ranks[0].device = result.tests[0].settings.model = result.tests[0].settings.devices = label;
  const auto text = report(result) + describe(result.tests[0].settings);
  EXPECT_EQ(text.find_first_of("\x1b\r\a\x7f\x9b"), std::string::npos);
  EXPECT_THAT(text, HasSubstr("a [2J    z"));
}

TEST(Report, RoundsToThreeDigits) {
  const std::vector<std::pair<double, std::string>> cases{
      {0, "0"},          {9.999, "10.0"},      {0.021349, "0.0213"},
      {-1.234, "-1.23"}, {123456.7, "123457"}, {2.5e-7, "2.5e-07"},
      {INFINITY, "inf"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(figure(value), text);
}

TEST(Report, ABriefOneKeepsResultsLimitsNotesAndVerdictWordForWord) {
  auto result = sample_result();
  result.notes = {"A remark."};
  result.tests[0].limit_sentence = "Limited by something.";
  const std::string full = report(result);
  const std::string brief = report(result, ReportLength::brief);
  for (const char* kept : {"\nResults\n", "A remark.", "Limited by something.", "runs valid.", "Libraries"})
    EXPECT_THAT(brief, HasSubstr(kept));
  for (const char* detail : {"Latency in ms", "Work and traffic", "Energy"}) {
    EXPECT_THAT(full, HasSubstr(detail));
    EXPECT_THAT(brief, Not(HasSubstr(detail)));
  }
  std::istringstream lines(brief);
  for (std::string line; std::getline(lines, line);) EXPECT_THAT(full, HasSubstr(line));
}

TEST(Describe, SpellsSettingsAsADeckDoes) {
  EXPECT_EQ(describe({}),
            "model=resnet50 scenario=offline backend=auto transport=auto precision=auto placement=spread "
            "duration=10 "
            "seed=1 repeat=1 timeout=300");
  EXPECT_THAT(
      describe({.model = "delay",
                .placement = records::Placement::clients,
                .clients = 2,
                .batch = 8,
                .min_requests = 600,
                .rate_per_s = 1250000.5,
                .load = 0.5,
                .latency_bound_ms = 15,
                .devices = "1, 0"}),
      HasSubstr(
          "placement=clients:2 batch=8 duration=10 min_requests=600 rate=1250000.5 load=0.5 latency_bound=15 "
          "service_time=1 payload=1024 seed=1 repeat=1 timeout=300 devices=\"1, 0\""));
  EXPECT_THAT(describe({.tensor_parallel = 2,
                        .input_tokens = 64,
                        .output_tokens = 8,
                        .bounds = records::Bounds::interactive,
                        .ttft_bound_ms = 450,
                        .tpot_bound_ms = 40}),
              HasSubstr("ttft_bound=450 tpot_bound=40 bounds=interactive tensor_parallel=2 input_tokens=64 "
                        "output_tokens=8"));
}

TEST(Json, SurvivesBadBytesAndNumbers) {
  auto result = sample_result();
  result.system = {{"caf\xe9", "\xff"}};
  result.tests[0].residual = NAN;
  const auto text = to_json(result);
  EXPECT_THAT(text, HasSubstr("\"caf\uFFFD\": \"\uFFFD\""));
  EXPECT_THAT(text, Not(HasSubstr("nan")));
}

}  // namespace
}  // namespace hpinfer::results

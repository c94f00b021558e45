#include "plan/user_conf.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "records/errors.hpp"
#include "records/key_values.hpp"

namespace hpinfer::plan {
namespace {

using records::Bounds;
using records::Scenario;
using records::TestSettings;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Resolved : TestSettings {
  std::vector<std::string> warnings;
};

Resolved resolve(std::string_view text,
                 TestSettings test = {.model = "bert-large", .scenario = Scenario::server}) {
  UserConf conf("user.conf", text);
  const bool language_model = test.model.find("lama") != std::string::npos || test.model.starts_with("gpt");
  for (const auto& [key, entry] : conf.settings_for(test, language_model).entries)
    key->field.read(test, entry.values.at(0).text);
  return {test, conf.warnings()};
}

TestSettings server(const char* model) { return {.model = model, .scenario = Scenario::server}; }

std::string refusal_of(std::string_view text) try {
  resolve(text);
  return "it was accepted";
} catch (const records::InputError& error) {
  return error.what();
}

TEST(UserConf, KeysBecomeOursInOurUnits) {
  const Resolved test = resolve(
      "bert.Server.target_qps = 1900\nbert.Server.target_latency = 130\n"
      "bert.Server.min_duration = 1500\nbert.Server.min_query_count = 270336\n");
  EXPECT_EQ(test.rate_per_s, 1900);
  EXPECT_EQ(test.latency_bound_ms, 130);
  EXPECT_EQ(test.duration_s, 1.5);
  EXPECT_EQ(test.min_requests, 270336);
  EXPECT_THAT(test.warnings, IsEmpty());
  EXPECT_EQ(resolve("*.*.min_duration = 0").duration_s, 0.001);
}

TEST(UserConf, AScenarioBeatsAModelAndTheLastLineWins) {
  std::string text;
  int rate = 0;
  // Each goes in front, so that order cannot explain the result.
  for (const char* scope : {"*.*", "bert.*", "*.Server", "bert.Server"}) {
    text.insert(0, fmt::format("{}.target_qps = {}\n", scope, ++rate));
    EXPECT_EQ(resolve(text).rate_per_s, rate) << text;
  }
  const Resolved twice = resolve("bert.Server.target_qps = 1\nbert.Server.target_qps = 2");
  EXPECT_EQ(twice.rate_per_s, 2);
  EXPECT_THAT(twice.warnings,
              ElementsAre("user.conf:1: bert.Server.target_qps = 1: has no effect: line 2 takes precedence"));
}

TEST(UserConf, ModelsGoByMlperfsNamesAndByTheirOwn) {
  for (const auto& [model, name] : {std::pair{"resnet50", "resnet50"},
                                    {"microsoft/resnet-50", "resnet50"},
                                    {"bert-large", "bert-99.9"},
                                    {"bert-base", "bert"},
                                    {"gptj-6b", "gptj"},
                                    {"llama3.1-8b", "llama3_1-8b"},
                                    {"llama3.1-8b", "llama3.1-8b"},
                                    {"/data/Meta-Llama-3.1-8B-Instruct/", "llama3_1-8b"},
                                    {"llama3.1-70b", "llama2-70b"},
                                    {"delay", "delay"}})
    EXPECT_EQ(resolve(fmt::format("{}.Server.target_qps = 5", name), server(model)).rate_per_s, 5) << model;
  for (const char* model : {"llama2-7b", "roberta-base", "resnet50"})
    EXPECT_FALSE(
        resolve("llama2-70b.Server.target_qps = 5\nbert.Server.target_qps = 5", server(model)).rate_per_s);
  EXPECT_EQ(resolve("bert-large.Server.target_qps = 1\nbert.Server.target_qps = 2").rate_per_s, 1);
}

TEST(UserConf, InteractiveIsAModelOfItsOwn) {
  const char* text =
      "llama2-70b-interactive.Server.target_qps = 2\nllama2-70b.Server.target_qps = "
      "9\nllama2-70b.*.min_duration = 1";
  TestSettings test = server("llama2-70b");
  EXPECT_EQ(resolve(text, test).rate_per_s, 9);
  test.bounds = Bounds::interactive;
  EXPECT_EQ(resolve(text, test).rate_per_s, 2);
  EXPECT_EQ(resolve(text, test).duration_s, test.duration_s);
}

TEST(UserConf, TokenBoundsStandInForTheLatencyBoundAsInLoadGen) {
  const std::string text =
      "*.Server.target_latency = 10\n*.Server.ttft_latency = 450\n*.Server.tpot_latency = 40\n";
  const Resolved llama = resolve(text, server("llama2-70b"));
  EXPECT_EQ(llama.ttft_bound_ms, 450);
  EXPECT_EQ(llama.tpot_bound_ms, 40);
  EXPECT_FALSE(llama.latency_bound_ms);
  EXPECT_THAT(llama.warnings, ElementsAre(HasSubstr("target_latency = 10: has no effect")));
  EXPECT_EQ(resolve(text, server("gptj-6b")).latency_bound_ms, 10);
  EXPECT_FALSE(resolve(text + "*.*.use_token_latencies = 1", server("gptj-6b")).latency_bound_ms);
  EXPECT_FALSE(resolve(text).ttft_bound_ms);
}

TEST(UserConf, FindingThePeakReplacesTheRate) {
  UserConf conf("user.conf", "*.Server.target_qps = 5\n*.*.mode = 3");
  EXPECT_EQ(conf.settings_for(server("resnet50"), false).entries.at(&find_key("rate")).values.at(0).text,
            "auto");
}

TEST(UserConf, WhatLoadGenMisreadsIsReadAsMeantAndPointedOut) {
  for (const char* line :
       {"*.*.min_query_count=600000", "*.*.min_query_count =600000", "*.*.min_query_count= 600000",
        "*.*.min_query_count = 6e5", "*.*.min_query_count = 0600000",
        "*.*.min_query_count = 600000 # ten minutes", "*.*.min_query_count = 600_000",
        "*.server.min_query_count = 600000", "*.*.Min-Query-Count = 600000"}) {
    const Resolved test = resolve(line);
    EXPECT_EQ(test.min_requests, 600000) << line;
    EXPECT_THAT(test.warnings, ElementsAre(HasSubstr("read as 600000, though LoadGen"))) << line;
  }
  EXPECT_EQ(resolve("*.Server.target_latency = 12.9").latency_bound_ms, 12.9);
}

TEST(UserConf, AFileReadsAlikeHoweverItWasSaved) {
  for (const char* text :
       {"\ufeff*.*.min_query_count = 16\r\n", "#a caf\xE9\r## b\r\t*.*.min_query_count\t=\t16 \r",
        "#*.*.min_query_count = 1\n\n*.*.min_query_count = 0x10", "*.*.min_query_count = 16.0"}) {
    const Resolved test = resolve(text);
    EXPECT_EQ(test.min_requests, 16) << text;
    EXPECT_THAT(test.warnings, IsEmpty()) << text;
  }
}

TEST(UserConf, ALineWithoutEffectIsWarnedOf) {
  for (const auto& [line, why] : {std::pair{"*.Server.target_qpss = 5", "the nearest is target_qps"},
                                  {"*.Sever.target_qps = 5", "one of Offline, Server"},
                                  {"bert.Interactive.target_qps = 5", "--bounds interactive"},
                                  {"Server.target_qps = 5", "three parts"},
                                  {"*.Server.target_qps =", "no value"},
                                  {"*.*.max_duration = 5", "a test ends once"},
                                  {"*.*.schedule_rng_seed = 16159082839903944936", "--seed"},
                                  {"*.*.target_latency_percentile = 97", "p99"},
                                  {"*.*.mode = 1", "--mode accuracy"},
                                  {"gptj.Server.target_qps = 5", "line 1 (gptj.Server)"},
                                  {"bert.Offline.min_duration = 5", "line 1 (bert.Offline)"},
                                  {"# nothing", "it sets nothing"}}) {
    const Resolved test = resolve(line);
    EXPECT_EQ(static_cast<const TestSettings&>(test), server("bert-large")) << line;
    EXPECT_THAT(test.warnings, ElementsAre(HasSubstr(why))) << line;
  }
  EXPECT_THAT(resolve("*.*.max_duration = 0\n*.*.target_latency_percentile = 99\n*.*.mode = 2").warnings,
              IsEmpty());
  const Resolved stream =
      resolve("*.*.target_qps = 5\n*.*.target_latency = 0.3\n*.*.target_latency_percentile = 90",
              {.scenario = Scenario::single_stream});
  EXPECT_FALSE(stream.rate_per_s || stream.latency_bound_ms);
  EXPECT_EQ(stream.warnings.size(), 2U);
}

TEST(UserConf, ALineThatOneTestUsesDrawsNoWarning) {
  UserConf conf("user.conf", "*.*.target_qps = 5");
  conf.settings_for({.scenario = Scenario::offline}, false);
  EXPECT_THAT(conf.warnings(), ElementsAre(HasSubstr("offline keeps every server full")));
  conf.settings_for(server("resnet50"), false);
  conf.settings_for({.scenario = Scenario::offline}, false);
  EXPECT_THAT(conf.warnings(), IsEmpty());
}

TEST(UserConf, WarningsDoNotGrowWithTheFile) {
  std::string text;
  for (int line = 0; line < 1000; ++line) text += "*.*.colour = 1\nrnnt.*.min_duration = 1\n";
  const auto warnings = resolve(text).warnings;
  ASSERT_EQ(warnings.size(), 22U);
  EXPECT_EQ(warnings[20], "user.conf: and 980 more");
  EXPECT_THAT(warnings[21], HasSubstr("16 (rnnt.*), and 992 more"));
}

TEST(UserConf, WhatIsInDoubtIsRefused) {
  for (const auto& [line, cause] :
       {std::pair{"The same as the other file", "expected model.scenario.key = value"},
        {"*.Server.target_qps: 5", "expected model.scenario.key = value"},
        {"*.Server.target_qps = 5 7", "one number"},
        {"*.Server.target_qps = 1,900", "one number"},
        {"*.Server.target_qps = nan", "one number"},
        {"*.Server.target_latency = 15ms", "no unit"},
        {"*.Server.target_qps\u00a0= 5", "no-break space"},
        {"*.Server.target_qps = 0", "requests/s from 0.001"},
        {"*.*.min_duration = -1", "milliseconds from 0"},
        {"*.*.min_query_count = 0.5", "a whole number"}})
    EXPECT_THAT(refusal_of(fmt::format("# first\r\n{}", line)),
                AllOf(HasSubstr("user.conf:2: "), HasSubstr(cause)));
  EXPECT_THAT(refusal_of(std::string_view("*\0.\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT([] { read_user_conf("/dev/zero"); },
              testing::ThrowsMessage<records::InputError>(HasSubstr("1 MiB at most")));
}

using Row = std::map<std::string, std::string>;

/// What LoadGen has for a column of expected.csv where user.conf is silent.
double built_in(const std::string& column, const std::string& model, Scenario scenario) {
  using ByModel = std::map<std::string, double>;
  const ByModel bounds{
      {"resnet50", 15e6}, {"bert", 130e6}, {"gptj", 20e9}, {"llama2-70b", 0}, {"llama2-70b-interactive", 0},
      {"llama3_1-8b", 0}};
  const ByModel samples{{"resnet50", 1024}, {"bert", 10833}, {"gptj", 13368}, {"llama3_1-8b", 13368}};
  const ByModel ttft{{"llama2-70b", 2e9}, {"llama2-70b-interactive", 450e6}, {"llama3_1-8b", 2e9}};
  const ByModel tpot{{"llama2-70b", 200e6}, {"llama2-70b-interactive", 40e6}};
  const auto of = [&](const ByModel& table, double otherwise) {
    return table.contains(model) ? table.at(model) : otherwise;
  };
  return ByModel{{"server_target_qps", 1},
                 {"offline_target_qps", 1},
                 {"server_target_latency_ns", of(bounds, 10e6)},
                 {"single_stream_expected_ns", 10e6},
                 {"multi_stream_expected_ns", 80e6},
                 {"min_duration_ms", 600e3},
                 {"max_duration_ms", 0},
                 {"min_query_count", scenario == Scenario::offline ? of(samples, 100) : 100},
                 {"performance_sample_count_override", of(samples, 0)},
                 {"ttft_ns", of(ttft, 100e6)},
                 {"tpot_ns", of(tpot, 100e6)}}
      .at(column);
}

void expect_as_loadgen(const std::string& text, const Row& row) {
  const std::vector<std::string> scenarios{"offline", "server", "single-stream", "multi-stream"};
  const auto scenario =
      static_cast<Scenario>(records::parse_choice(row.at("scenario"), scenarios, "scenario"));
  const std::string& model = row.at("model");
  const auto expect = [&](const char* column, std::optional<double> ours, double scale) {
    const double expected = std::stod(row.at(column));
    EXPECT_NEAR(ours ? *ours * scale : built_in(column, model, scenario), expected, 1e-9 * expected)
        << column;
  };
  const UserConf conf("user.conf", text);
  const auto look_up = [&](Scenario under, const char* key) {
    const UserConf::Line* line = conf.find(std::span(&model, 1), under, key);
    return line ? std::optional(line->value) : std::nullopt;
  };
  expect("server_target_qps", look_up(Scenario::server, "target_qps"), 1);
  expect("offline_target_qps", look_up(Scenario::offline, "target_qps"), 1);
  expect("server_target_latency_ns", look_up(Scenario::server, "target_latency"), 1e6);
  expect("single_stream_expected_ns", look_up(Scenario::single_stream, "target_latency"), 1e6);
  expect("multi_stream_expected_ns", look_up(Scenario::multi_stream, "target_latency"), 1e6);
  expect("max_duration_ms", look_up(scenario, "max_duration"), 1);
  expect("performance_sample_count_override", look_up(scenario, "performance_sample_count_override"), 1);

  // The rest as a test gets them, under our name for the model.
  const Row our_names{{"bert", "bert-large"},
                      {"gptj", "gptj-6b"},
                      {"llama3_1-8b", "llama3.1-8b"},
                      {"llama2-70b-interactive", "llama2-70b"}};
  const Resolved test =
      resolve(text, {.model = our_names.contains(model) ? our_names.at(model) : model,
                     .scenario = scenario,
                     .duration_s = -1,
                     .min_requests = -1,
                     .bounds = model.ends_with("-interactive") ? Bounds::interactive : Bounds::server});
  const auto if_set = [](double value) { return value < 0 ? std::nullopt : std::optional(value); };
  expect("min_duration_ms", if_set(test.duration_s), 1e3);
  expect("min_query_count", if_set(static_cast<double>(test.min_requests)), 1);
  expect("ttft_ns", test.ttft_bound_ms, 1e6);
  expect("tpot_ns", test.tpot_bound_ms, 1e6);
  EXPECT_EQ(test.seed, TestSettings{}.seed);
  if (scenario != Scenario::server) return;
  expect("server_target_qps", test.rate_per_s, 1);
  expect("server_target_latency_ns", test.latency_bound_ms, 1e6);
}

// Submitters' files are not ours to ship.
TEST(UserConf, SubmittedFilesResolveAsInLoadGen) {
  const char* folder = std::getenv("HPINFER_USER_CONFS");
  if (!folder) GTEST_SKIP() << "HPINFER_USER_CONFS names no folder of .conf files and their expected.csv";
  std::ifstream table(std::filesystem::path(folder) / "expected.csv");
  std::string line;
  std::getline(table, line);
  const std::vector<std::string> columns = records::split_commas(line);
  int files = 0;
  for (; std::getline(table, line); ++files) {
    SCOPED_TRACE(line);
    Row row;
    for (const std::string& cell : records::split_commas(line)) row.emplace(columns.at(row.size()), cell);
    const std::string text = read_user_conf(std::filesystem::path(folder) / row.at("file"));
    if (row.at("rc") == "0") {
      expect_as_loadgen(text, row);
    } else {
      EXPECT_THROW(UserConf("user.conf", text), records::InputError);
    }
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace hpinfer::plan

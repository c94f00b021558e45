#include "plan/plan.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "records/errors.hpp"
#include "records/keys.hpp"

namespace hpinfer::plan {
namespace {

using records::Scenario;
using records::TestSettings;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using Options = std::map<std::string, std::string>;

Plan plan_of(const std::string& deck, const Options& options = {}) {
  return make_plan({deck.empty() ? "" : "d.toml", deck, options});
}

std::vector<TestSettings> settings_of(const std::string& deck, const Options& options = {}) {
  std::vector<TestSettings> list;
  for (const auto& test : plan_of(deck, options).tests) list.push_back(test.settings);
  return list;
}

template <class Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const records::InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string error_of(const std::string& deck, const Options& options = {}) {
  return error_from([&] { plan_of(deck, options); });
}

std::string count_to(int last) {
  std::string list = "1";
  for (int number = 2; number <= last; ++number) list += "," + std::to_string(number);
  return list;
}

TEST(Plan, NothingMeansOneDefaultTest) { EXPECT_THAT(settings_of(""), ElementsAre(TestSettings{})); }

TEST(Plan, AnEndpointGoesOnlyToTheTestsWithAProtocol) {
  const Plan plan =
      plan_of("[[test]]\nplacement = 'local'\n[[test]]\nprotocol = 'tf_serving'\nconcurrency = [2, 8]",
              {{"endpoint", "a:1, HTTPS://b/x"}, {"backend", "cpu"}});
  ASSERT_EQ(plan.tests.size(), 3);
  EXPECT_THAT(plan.warnings, IsEmpty());
  EXPECT_EQ(plan.tests[0].settings.endpoint, "");
  EXPECT_EQ(plan.tests[2].settings, (TestSettings{.model = "",
                                                  .backend = records::BackendKind::remote,
                                                  .transport = records::TransportKind::http,
                                                  .placement = records::Placement::endpoint,
                                                  .protocol = records::Protocol::tf_serving,
                                                  .endpoint = "http://a:1,https://b/x",
                                                  .concurrency = 8}));
}

TEST(Plan, HalfOfAnEndpointTestIsAnError) {
  EXPECT_THAT(error_of("", {{"endpoint", "a:1"}}), HasSubstr("--protocol"));
  EXPECT_THAT(error_of("", {{"protocol", "openai"}}), HasSubstr("--endpoint"));
  EXPECT_THAT(error_of("", {{"backend", "remote"}}), HasSubstr("unknown backend"));
  for (const char* url : {"grpc://a", "file:///etc", "http://", "a b", "a\r\nX: y"})
    EXPECT_THAT(error_of("", {{"protocol", "kserve"}, {"endpoint", url}}), HasSubstr("expected a URL"))
        << url;
}

TEST(Plan, DecksAndOptionsSetEveryKeyAlike) {
  const Options typed{{"model", "delay"},
                      {"scenario", "server"},
                      {"backend", "cpu"},
                      {"transport", "mpi"},
                      {"placement", "clients:3"},
                      {"batch", "7"},
                      {"duration", "2.5"},
                      {"min_requests", "600"},
                      {"rate", "40"},
                      {"latency_bound", "9"},
                      {"service_time", "0"},
                      {"payload", "67108864"},
                      {"seed", "9223372036854775807"},
                      {"repeat", "3"},
                      {"timeout", "20"},
                      {"devices", "1,0,MIG-ab"}};
  const std::string deck = R"([[test]]
    model = "delay"
    scenario = "server"
    backend = "cpu"
    transport = "mpi"
    placement = "clients:3"
    batch = 7.0
    duration = 2.5
    min_requests = 6e2
    rate = 40
    latency_bound = 9
    service_time = 0
    payload = 67_108_864
    seed = 9223372036854775807
    repeat = 3
    timeout = 20
    devices = [1, 0, "MIG-ab"])";
  const TestSettings expected{.model = "delay",
                              .scenario = Scenario::server,
                              .backend = records::BackendKind::cpu,
                              .transport = records::TransportKind::mpi,
                              .placement = records::Placement::clients,
                              .clients = 3,
                              .batch = 7,
                              .duration_s = 2.5,
                              .min_requests = 600,
                              .rate_per_s = 40,
                              .latency_bound_ms = 9,
                              .service_time_ms = 0,
                              .payload_bytes = 67'108'864,
                              .seed = 9223372036854775807,
                              .repeat = 3,
                              .timeout_s = 20,
                              .devices = "1,0,MIG-ab"};
  EXPECT_THAT(settings_of(deck), ElementsAre(expected));
  EXPECT_THAT(settings_of("", typed), ElementsAre(expected));
}

TEST(Plan, TokenKeysApplyToLanguageModelsAlone) {
  const Options typed{{"model", "resnet50,llama2-70b"},
                      {"scenario", "server"},
                      {"tensor_parallel", "auto,4"},
                      {"input_tokens", "64"},
                      {"output_tokens", "8"},
                      {"bounds", "interactive"},
                      {"ttft_bound", "450"},
                      {"tpot_bound", "40"}};
  const TestSettings fewest{.model = "llama2-70b",
                            .scenario = Scenario::server,
                            .input_tokens = 64,
                            .output_tokens = 8,
                            .bounds = records::Bounds::interactive,
                            .ttft_bound_ms = 450,
                            .tpot_bound_ms = 40};
  TestSettings four = fewest;
  four.tensor_parallel = 4;
  EXPECT_THAT(settings_of("", typed), ElementsAre(TestSettings{.scenario = Scenario::server}, fewest, four));
  EXPECT_THAT(plan_of("", {{"model", "llama-tiny"}, {"ttft_bound", "5"}}).warnings,
              ElementsAre(HasSubstr("applies only to language models in the server and users scenarios")));
}

TEST(Plan, BlamesWhatALanguageModelCannotTake) {
  EXPECT_THAT(error_of("", {{"model", "gptj-6b"}, {"input_tokens", "16,90000"}, {"output_tokens", "8"}}),
              StartsWith("--input-tokens 90000: "));
  EXPECT_THAT(error_of("", {{"model", "gptj-6b"}, {"input_tokens", "16"}, {"output_tokens", "90000"}}),
              StartsWith("--output-tokens 90000: "));
  EXPECT_THAT(error_of("", {{"model", "gptj-6b"}, {"scenario", "server"}, {"bounds", "interactive"}}),
              StartsWith("--bounds interactive: gptj-6b has no interactive bounds"));
}

TEST(Plan, OptionsBeatTestsWhichBeatDefaults) {
  const std::string deck =
      "[[test]]\nseed=3\nbatch='auto'\nduration=3\n[defaults]\nseed=2\nbatch=2\nrepeat=2";
  EXPECT_THAT(settings_of(deck, {{"duration", "4"}}),
              ElementsAre(TestSettings{.duration_s = 4, .seed = 3, .repeat = 2}));
}

TEST(Plan, TheHigherOfRateAndLoadWins) {
  const std::string deck = "[defaults]\nscenario='server'\nrate=[5,6]\n[[test]]\nload=0.5";
  EXPECT_THAT(settings_of(deck), ElementsAre(TestSettings{.scenario = Scenario::server, .load = 0.5}));
  EXPECT_THAT(settings_of(deck, {{"rate", "auto"}}), ElementsAre(TestSettings{.scenario = Scenario::server}));
  EXPECT_THAT(error_of("", {{"rate", "5"}, {"load", "0.5"}}), HasSubstr("not both"));
}

TEST(Plan, ListsSweepOnlyWhereTheyApply) {
  const Options typed{{"scenario", "offline,server"}, {"batch", "1, 128"}, {"rate", "5,6"}};
  const auto server = [](int batch, double rate) {
    return TestSettings{.scenario = Scenario::server, .batch = batch, .rate_per_s = rate};
  };
  EXPECT_THAT(settings_of("", typed),
              ElementsAre(TestSettings{.batch = 1}, TestSettings{.batch = 128}, server(1, 5), server(1, 6),
                          server(128, 5), server(128, 6)));
  EXPECT_THAT(plan_of("", typed).warnings, IsEmpty());
}

TEST(Plan, Fp8AttentionAndCachesGoToTheirModelsAndMustFindOne) {
  std::vector<std::string> narrowed;
  for (const TestSettings& test : settings_of("", {{"model", "resnet50,bert-mini,llama-tiny,moe-tiny"},
                                                   {"precision", "fp16,fp8"},
                                                   {"attention_precision", "fp8"},
                                                   {"kv_cache", "fp8"}})) {
    const std::string name = test.model + " " + std::string(name_of(test.precision));
    if (test.attention_precision == records::Width::fp8) narrowed.push_back(name + " attention");
    if (test.kv_cache == records::Width::fp8) narrowed.push_back(name + " cache");
  }
  EXPECT_THAT(narrowed, ElementsAre("bert-mini fp8 attention", "llama-tiny fp16 cache",
                                    "llama-tiny fp8 cache", "moe-tiny fp16 cache", "moe-tiny fp8 cache"));
  EXPECT_THAT(error_of("[[test]]\nmodel='bert-mini'\nkv_cache=['wide','fp8']"),
              StartsWith("d.toml:3: kv_cache: it applies only to language models"));
  EXPECT_THAT(error_of("", {{"model", "bert-mini"}, {"attention_precision", "fp8"}}),
              StartsWith("--attention-precision: it applies only to BERT models with the precision fp8"));
  EXPECT_THAT(plan_of("", {{"kv_cache", "wide"}}).warnings, ElementsAre(HasSubstr("has no effect")));
  EXPECT_THAT(plan_of("", {{"model", "bert-mini"}, {"output_tokens", "4"}}).warnings,
              ElementsAre(HasSubstr("applies only to language models")));
}

TEST(Plan, WarnsOfWhatItIgnoresRoundsOrMayMisread) {
  EXPECT_THAT(plan_of("[defaults]\nservice_time=[1,2]").warnings,
              ElementsAre("d.toml:2: service_time: has no effect, as it applies only to the delay model"));
  const Plan rounded = plan_of("", {{"model", "delay"}, {"payload", "1001"}, {"batch", "1,2"}});
  EXPECT_EQ(rounded.tests.at(1).settings.payload_bytes, 1004);
  EXPECT_THAT(rounded.warnings, ElementsAre(StartsWith("--payload 1001: rounded up to 1004")));
  EXPECT_THAT(plan_of("", {{"duration", "1,200"}}).warnings, ElementsAre(HasSubstr("write 1200")));
}

TEST(Plan, OnlyTestsThatOptionsMakeIdenticalCollapse) {
  const std::string deck = "[[test]]\nbatch=1\n[[test]]\nbatch=2\n[[test]]\nbatch=3\nseed=5";
  EXPECT_EQ(settings_of(deck, {{"batch", "8"}}).size(), 2);
  EXPECT_EQ(settings_of("[[test]]\nbatch=1\n[[test]]\nbatch=1", {{"seed", "8"}}).size(), 2);
}

TEST(Plan, ReadsDecksAsPeopleTypeThem) {
  const std::string typed =
      "\ufeff[[Test]]\r\nModel = 'BERT_Large'\r\nscenario = ' SingleStream'\r\nMin-Requests = '64'\r\n"
      "precision = 'BF16'\r\n[[test]]\r\nmodel = 'ResNet50'\r\n[[Test]]\r\nbatch = 2";
  const TestSettings first{.model = "bert-large",
                           .scenario = Scenario::single_stream,
                           .precision = records::Precision::bf16,
                           .min_requests = 64};
  EXPECT_THAT(settings_of(typed), ElementsAre(first, TestSettings{}, TestSettings{.batch = 2}));
}

TEST(Plan, LabelsKeepTheirOrderAndTheirText) {
  std::vector<std::string> labels;
  for (const auto& [name, value] :
       plan_of("[system]\nsite='Zürich'\n'größe' = 12.10 # GB\nday=2026-01-31\nracks=['A', 0x10]").system) {
    labels.push_back(name);
    labels.push_back(value);
  }
  EXPECT_THAT(labels,
              ElementsAre("site", "Zürich", "größe", "12.10", "day", "2026-01-31", "racks", "A, 0x10"));
}

TEST(Plan, BlameNamesWhereAValueCameFrom) {
  const Plan plan = plan_of("[defaults]\nseed=2\n[[test]]\nbatch=[\n1,\n512]", {{"precision", "fp8"}});
  EXPECT_EQ(plan.tests.at(1).blame("batch", "no"), "d.toml:6: batch = 512: no");
  EXPECT_EQ(plan.tests.at(1).blame("seed", "no"), "d.toml:2: seed = 2: no");
  EXPECT_EQ(plan.tests.at(1).blame("precision", "no"), "--precision fp8: no");
  EXPECT_EQ(plan.tests.at(1).blame("model", "no"), "d.toml:3: no");
  EXPECT_EQ(plan_of("").tests.at(0).blame("model", "no"), "no");
}

TEST(BadInput, ABadLineIsNamedWithItsCure) {
  const std::map<std::string, std::string> cures{
      {"latency_bond = 5", "nearest is 'latency_bound'"},
      {"scenario = \"sever\"", "nearest is 'server'"},
      {"model = \"resnet5\"", "resnet50"},
      {"model = \"\"", "empty"},
      {"batch = 0", "nearest is 1"},
      {"batch = 65537", "nearest is 65536"},
      {"batch = 1.5", "whole number"},
      {"batch = true", "whole number"},
      {"batch = \"1,2\"", "[1, 2]"},
      {"batch = []", "empty"},
      {"batch = [[1]]", "nested list"},
      {"batch = {a = 1}", "not a table"},
      {"seed = 1e+30", "nearest is 9223372036854775807"},
      {"seed = 99999999999999999999", "number"},
      {"duration = -1", "nearest is 0.001"},
      {"duration = nan", "expected seconds"},
      {"duration = inf", "expected seconds"},
      {"duration = \"10s\"", "no unit"},
      {"duration = 10s", "no unit"},
      {"duration = 0,5", "0.5"},
      {"duration =", "missing"},
      {"load = 50", "0.5 is half"},
      {"payload = 67108865", "nearest is 67108864"},
      {"placement = \"clients\"", "clients:2"},
      {"placement = \"local:2\"", "clients:2"},
      {"placement = \"clients:0\"", "nearest is 1"},
      {"devices = \"0,,1\"", "ordinals"},
      {"model = resnet50", "quotes: \"resnet50\""},
      {"model = \u201cresnet50\u201d", "typographic"},
      {"model\u00a0= \"delay\"", "non-breaking"},
      {"model: delay", "key = value"},
      {"rate = 2", "twice"},
      {"RATE = 2", "twice"},
      {"load = 0.5", "not both"},
  };
  for (const auto& [line, cure] : cures) {
    EXPECT_THAT(error_of("[[test]]\nrate = 1\n" + line + "\n"),
                AllOf(StartsWith("d.toml:3: " + line.substr(0, 4)), HasSubstr(cure)));
  }
}

TEST(BadInput, Tables) {
  EXPECT_THAT(error_of("\n[[tests]]"), AllOf(StartsWith("d.toml:2: tests"), HasSubstr("nearest is 'test'")));
  EXPECT_THAT(error_of("[test]"), HasSubstr("[[test]]"));
  EXPECT_THAT(error_of("[test]\n[test]"), HasSubstr("[[test]]"));
  EXPECT_THAT(error_of("[[defaults]]"), HasSubstr("write [defaults]"));
  EXPECT_THAT(error_of("batch = 1"), StartsWith("d.toml:1: batch: this key comes before any table"));
  EXPECT_THAT(error_of("[[test]]\rbatch = 1\r"), HasSubstr("CR alone"));
  EXPECT_THAT(error_of("# nothing"), HasSubstr("empty"));
  EXPECT_THAT(error_of(std::string("\xff\xfe[\0", 4)), HasSubstr("as UTF-8"));
  EXPECT_THAT(error_of("[system]\nsite = 'Z\xfcrich'"), HasSubstr("as UTF-8"));
}

TEST(BadInput, CommasThatAreNoSweep) {
  EXPECT_THAT(error_of("", {{"rate", "1,000"}}), StartsWith("--rate 1,000: a comma separates"));
  EXPECT_THAT(error_of("", {{"load", "0,5"}}), StartsWith("--load 0,5: a comma separates"));
  EXPECT_THAT(error_of("", {{"batch", "8,"}}), StartsWith("--batch 8,: the value is empty"));
  EXPECT_EQ(settings_of("", {{"seed", "0,5"}}).size(), 2);
}

TEST(Limits, RunsAreCountedOverSweepsAndRepeats) {
  const std::string hundred = count_to(100);
  EXPECT_EQ(settings_of("", {{"batch", hundred}, {"seed", hundred}, {"rate", hundred}}).size(),
            records::max_runs);
  EXPECT_THAT(error_of("", {{"batch", hundred}, {"repeat", "101"}}),
              StartsWith("--repeat 101: this makes more"));
  const std::string many = count_to(5000);
  EXPECT_THAT(error_of("", {{"batch", many}, {"duration", many}, {"seed", many}, {"timeout", many}}),
              StartsWith("--duration: this makes more than 10000 runs"));
}

TEST(Files, ReadsPipesAndRefusesWhatIsNoDeck) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "[[test]]", 8), 8);
  close(ends[1]);
  EXPECT_EQ(read_deck("/dev/fd/" + std::to_string(ends[0])), "[[test]]");
  close(ends[0]);
  EXPECT_THAT(error_from([] { read_deck("/dev/zero"); }), HasSubstr("1 MiB at most"));
  EXPECT_THAT(error_from([] { read_deck("/"); }), HasSubstr("Is a directory"));
  EXPECT_THAT(error_from([] { read_deck("absent.toml"); }), StartsWith("absent.toml: cannot read"));
}

// The folder holds no model, so the error shows where it was looked for.
TEST(Files, ModelFoldersAreFoundBesideTheDeckAndAtHome) {
  std::string folder = testing::TempDir() + "plan-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  std::filesystem::create_directory(folder + "/Weights");
  EXPECT_THAT(error_from([&] { make_plan({folder + "/d.toml", "[[test]]\nmodel='Weights'"}); }),
              HasSubstr(folder + "/Weights"));
  setenv("HOME", folder.c_str(), 1);
  EXPECT_THAT(error_of("", {{"model", "~/Weights"}}), HasSubstr(folder + "/Weights"));
  std::filesystem::remove_all(folder);
}

TEST(Files, TheShippedDecksPlanWithoutWarnings) {
  int decks = 0;
  for (const auto& file : std::filesystem::directory_iterator(SOURCE_DIR "/inputs")) {
    EXPECT_THAT(make_plan({file.path(), read_deck(file.path())}).warnings, IsEmpty()) << file.path();
    ++decks;
  }
  EXPECT_GT(decks, 0);
}

TEST(Files, TheManualListsEveryKey) {
  std::stringstream manual;
  manual << std::ifstream(SOURCE_DIR "/docs/reference/decks.md").rdbuf();
  for (const records::Key& key : records::keys())
    EXPECT_THAT(manual.str(), HasSubstr("| `" + std::string(key.name) + "` |"));
}

}  // namespace
}  // namespace hpinfer::plan

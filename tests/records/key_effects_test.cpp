#include <gmock/gmock.h>

#include <algorithm>
#include <boost/pfr.hpp>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "records/key_effects.hpp"

namespace hpinfer::records {
namespace {

/// A test to which the key applies, another value for it, and what that changes: the Model, the Engine, the
/// Capacity, the Baseline that fits, and whether the run can be Official.
struct Change {
  TestSettings test;
  std::string value;
  std::string effects;
};

std::map<std::string_view, Change> changes() {
  const TestSettings plain;
  const TestSettings server{.scenario = Scenario::server};
  const TestSettings delay{.model = "delay"};
  const TestSettings outside{.protocol = Protocol::kserve};
  return {{"probe", {plain, "gemm", "MECBO"}},
          {"protocol", {plain, "openai", "MECBO"}},
          {"endpoint", {outside, "node7:8000", "CO"}},
          {"model", {plain, "bert-base", "MECB"}},
          {"weights", {plain, "seeded", "MECBO"}},
          {"mode", {plain, "accuracy", "CBO"}},
          {"inputs", {plain, "ids.jsonl", "MECBO"}},
          {"labels", {{.mode = Mode::accuracy}, "labels.txt", "O"}},
          {"preprocess", {plain, "timed", "CBO"}},
          {"scenario", {plain, "server", "B"}},
          {"backend", {plain, "cpu", "EC"}},
          {"transport", {plain, "mpi", "C"}},
          {"precision", {plain, "fp8", "ECB"}},
          {"attention_precision", {{.precision = Precision::fp8}, "fp8", "ECBO"}},
          {"kv_cache", {plain, "fp8", "ECBO"}},
          {"placement", {plain, "local", "CB"}},
          {"tensor_parallel", {plain, "2", "ECB"}},
          {"expert_parallel", {plain, "2", "ECB"}},
          {"pipeline_parallel", {plain, "2", "ECB"}},
          {"routing", {plain, "skewed", "MECB"}},
          {"input_tokens", {plain, "8-16", "MECBO"}},
          {"output_tokens", {plain, "8", "MECBO"}},
          {"batch", {plain, "8", "CB"}},
          {"served_model", {outside, "ranker", "CBO"}},
          {"tensors", {outside, "x:FP32:1", "CO"}},
          {"encoding", {outside, "json", "CO"}},
          {"concurrency", {outside, "8", "CO"}},
          {"think_time", {{.scenario = Scenario::users}, "8", "BO"}},
          {"server_gpus", {outside, "8", "O"}},
          {"arrivals", {server, "bursty:2", "BO"}},
          {"trace_speed", {{.scenario = Scenario::server, .arrivals = "trace.csv"}, "8", "B"}},
          {"request_timeout", {outside, "8", "O"}},
          {"duration", {plain, "8", ""}},
          {"min_requests", {plain, "8", ""}},
          {"rate", {server, "8", ""}},
          {"load", {server, "0.5", ""}},
          {"latency_bound", {server, "8", "B"}},
          {"ttft_bound", {server, "8", "B"}},
          {"tpot_bound", {server, "8", "B"}},
          {"bounds", {server, "interactive", ""}},
          {"service_time", {delay, "8", "MECBO"}},
          {"payload", {delay, "8", "MECBO"}},
          {"seed", {plain, "8", "MECO"}},
          {"repeat", {plain, "8", ""}},
          {"timeout", {plain, "8", ""}},
          {"devices", {plain, "1,0", "EC"}}};
}

std::string effects_of(const Key& key, const TestSettings& before, std::string_view value) {
  TestSettings after = before;
  key.field.read(after, value);
  const auto differs = [&](Reach thing) { return identity_of(thing, before) != identity_of(thing, after); };
  std::string effects;
  if (differs(Reach::model)) effects += 'M';
  if (differs(Reach::engine)) effects += 'E';
  if (differs(Reach::capacity)) effects += 'C';
  if (baseline_identity(before) != baseline_identity(after)) effects += 'B';
  if (objections_to_keys(before) != objections_to_keys(after)) effects += 'O';
  return effects;
}

TEST(Keys, EachChangesWhatItShouldAndNoMore) {
  const auto expected = changes();
  for (const Key& key : keys()) {
    ASSERT_TRUE(expected.contains(key.name)) << "add " << key.name << " to changes()";
    const Change& change = expected.at(key.name);
    EXPECT_EQ(effects_of(key, change.test, change.value), change.effects) << key.name;
  }
}

TEST(Keys, TwoReachTheEngineOnlyWhereItIsBuiltOnThem) {
  EXPECT_EQ(effects_of(find_key("transport"), {.tensor_parallel = 2}, "mpi"), "EC");
  EXPECT_EQ(effects_of(find_key("transport"), {.expert_parallel = 2}, "mpi"), "EC");
  EXPECT_EQ(effects_of(find_key("transport"), {.pipeline_parallel = 2}, "mpi"), "EC");
  EXPECT_EQ(effects_of(find_key("placement"), {}, "clients:1"), "ECB");
}

TEST(Keys, ATraceBringsItsOwnRequests) {
  EXPECT_EQ(effects_of(find_key("arrivals"), {.scenario = Scenario::server}, "trace.csv"), "MECBO");
}

TEST(Keys, OtherUsersOrAnotherRangeAreOtherWork) {
  EXPECT_EQ(effects_of(find_key("concurrency"), {.scenario = Scenario::users, .concurrency = 4}, "8"), "CB");
  EXPECT_EQ(effects_of(find_key("output_tokens"), {.output_tokens = 8}, "8-16"), "MECB");
}

TEST(Keys, ABaselineThatNamesNoStagesFitsARunOfOne) {
  EXPECT_EQ(baseline_identity({.expert_parallel = 1, .pipeline_parallel = 1}), baseline_identity({}));
}

// The description is what --resume compares.
TEST(Keys, EachShowsInADescriptionThatReadsBack) {
  for (const auto& [name, change] : changes()) {
    TestSettings changed = change.test;
    find_key(name).field.read(changed, change.value);
    const std::vector<Property> shown = shown_keys(changed);
    const auto own = std::ranges::find(shown, name, &Property::name);
    ASSERT_NE(own, shown.end()) << name;
    TestSettings read = change.test;
    find_key(name).field.read(read, own->value);
    EXPECT_EQ(read, changed) << name;
    EXPECT_NE(read, change.test) << name;
  }
}

TEST(Keys, EverySettingBelongsToOne) {
  // Parts of the placement and of ranges.
  std::vector<std::string> stored{"clients", "most_input_tokens", "most_output_tokens"};
  for (const Key& key : keys()) stored.push_back(key.field.stored_name());
  EXPECT_THAT(stored, testing::UnorderedElementsAreArray(boost::pfr::names_as_array<TestSettings>()));
}

TEST(Keys, OneThatDeclaresNoEffectsHasThemAll) {
  const Key forgetful{};
  EXPECT_EQ(forgetful.reach, Reach::model);
  EXPECT_EQ(forgetful.role, Role::work);
  EXPECT_EQ(forgetful.official, Official::default_only);
}

}  // namespace

}  // namespace hpinfer::records

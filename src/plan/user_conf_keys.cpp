#include "plan/user_conf_keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "load/scenario.hpp"
#include "records/key_values.hpp"

namespace hpinfer::plan {
namespace {

using Target = const ConfTarget&;

Meaning sets(std::string_view key, double value) { return {.key = key, .value = fmt::to_string(value)}; }
Meaning unused(std::string_view why) { return {.why_unused = why}; }
Meaning unused_unless(bool as_here, std::string_view why) { return as_here ? Meaning{} : unused(why); }

Meaning target_qps(double value, Target target) {
  if (target.scenario == Scenario::offline) return unused("offline keeps every server full for the duration");
  if (target.scenario != Scenario::server)
    return unused("a stream or a user sends its next request on each answer");
  return target.finds_peak ? unused("mode 3 searches for the rate") : sets("rate", value);
}

Meaning target_latency(double value, Target target) {
  if (target.scenario != Scenario::server) return unused("only the server scenario is judged by a bound");
  if (!target.judged_by_tokens) return sets("latency_bound", value);
  return unused_unless(value == 0, "as in LoadGen, ttft_latency and tpot_latency bound this model");
}

Meaning token_bound(std::string_view key, double value, Target target) {
  if (target.scenario == Scenario::server && target.language_model) return sets(key, value);
  return unused("it bounds only language models in the server scenario");
}

Meaning percentile(double value, Target target) {
  return unused_unless(
      target.scenario == Scenario::offline || value / 100 == load::judged_percentile(target.scenario),
      "single-stream is judged at p90, and server and multi-stream at p99");
}

Meaning min_duration(double value, Target /*target*/) {
  // 0 leaves the length to min_query_count, as our shortest duration does.
  return sets("duration",
              std::max(records::parse_real(fmt::to_string(value), 0, 1e9, "milliseconds"), 1.0) / 1000);
}

Meaning mode(double value, Target target) {
  if (value == 3 && target.scenario == Scenario::server) return {.key = "rate", .value = "auto"};
  if (value == 3) return unused("only the server scenario has a rate to search for");
  return unused_unless(value == 2, "use --mode accuracy for an accuracy run");
}

Meaning upper_limit(double value, Target /*target*/) {
  return unused_unless(value == 0, "a test ends once it has both min_duration and min_query_count");
}

Meaning sample_count(double value, Target /*target*/) {
  return unused_unless(value == 0, "the samples are hpinfer's own, or those of --inputs");
}

Meaning seed(double /*value*/, Target /*target*/) { return unused("use --seed"); }

Meaning switched_off(double value, Target /*target*/) {
  return unused_unless(value == 0, "hpinfer has no such setting");
}

constexpr auto table = std::to_array<ConfKey>({
    {"target_qps", target_qps},
    {"target_latency", target_latency},
    {"target_latency_percentile", percentile},
    {"ttft_latency", [](double value, Target target) { return token_bound("ttft_bound", value, target); }},
    {"tpot_latency", [](double value, Target target) { return token_bound("tpot_bound", value, target); }},
    {"min_duration", min_duration},
    {"min_query_count", [](double value, Target) { return sets("min_requests", value); }},
    {"mode", mode},
    {"samples_per_query",
     [](double value, Target target) {
       return unused_unless(value == load::samples_per_request(target.scenario),
                            "a multi-stream request has 8 samples, and any other has one");
     }},
    {"use_token_latencies",
     [](double value, Target target) {
       return unused_unless((value == 1) == target.language_model,
                            "tokens are timed for every language model, and for no other");
     }},
    {"max_duration", upper_limit},
    {"max_query_count", upper_limit},
    {"performance_sample_count_override", sample_count},
    {"accuracy_sample_count_override", sample_count},
    {"qsl_rng_seed", seed},
    {"sample_index_rng_seed", seed},
    {"schedule_rng_seed", seed},
    {"accuracy_log_rng_seed", seed},
    {"test05_qsl_rng_seed", seed},
    {"test05_sample_index_rng_seed", seed},
    {"test05_schedule_rng_seed", seed},
    {"test05", switched_off},
    {"target_duration", switched_off},
    {"coalesce_queries", switched_off},
    {"max_async_queries", switched_off},
    {"infer_token_latencies", switched_off},
    {"token_latency_scaling_factor", switched_off},
    {"sample_concatenate_permutation", switched_off},
    {"performance_issue_unique", switched_off},
    {"performance_issue_same", switched_off},
    {"performance_issue_same_index", switched_off},
    {"print_timestamps", switched_off},
    {"accuracy_log_probability", switched_off},
    {"accuracy_log_sampling_target", switched_off},
});

}  // namespace

std::span<const ConfKey> conf_keys() { return table; }

bool whole_in_loadgen(std::string_view key, std::string_view scenario) {
  if (key == "target_latency") return !scenario.ends_with("Stream");
  return key != "target_qps" && key != "target_latency_percentile";
}

}  // namespace hpinfer::plan

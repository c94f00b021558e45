#include "results/json.hpp"

#include <fmt/ranges.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "records/keys.hpp"
#include "results/members.hpp"

namespace hpinfer::results {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json json_of(const T& value);

/// Adds the members that `object` lacks so far, but for those `left_out`.
template <Record T>
Json with_members(Json object, const T& record, const std::set<std::string>& left_out = {}) {
  for_each_member(record, [&](const std::string& name, const auto& value) {
    if (!object.contains(name) && !left_out.contains(name)) object[name] = json_of(value);
  });
  return object;
}

/// {"mean": ...} for a record of mean_ms and so on: the unit moves to the key above.
template <Record T>
Json milliseconds(const std::optional<T>& record) {
  Json object;
  if (!record) return object;
  for_each_member(*record, [&](const std::string& name, double value) {
    object[name.substr(0, name.rfind("_ms"))] = value;
  });
  return object;
}

/// Only those that the test has, so that they add up to its latency.
Json json_of_stages(const TestResult& test, const std::optional<Stages>& stages) {
  Json object = milliseconds(stages);
  if (!stages) return object;
  for (const auto& [name, stage] : {std::pair("transfer", &Stages::transfer_ms),
                                    {"queue", &Stages::queue_ms},
                                    {"copy_in", &Stages::copy_in_ms},
                                    {"compute", &Stages::compute_ms},
                                    {"return", &Stages::return_ms},
                                    {"ingest", &Stages::ingest_ms},
                                    {"preprocess", &Stages::preprocess_ms},
                                    {"request_response", &Stages::request_response_ms},
                                    {"unpack", &Stages::unpack_ms}}) {
    if (!has_stage(test, stage)) object.erase(name);
  }
  return object;
}

Json json_of_ranks(const TestResult& test) {
  Json ranks = Json::array();
  for (const RankRow& rank : test.ranks) {
    ranks.push_back(with_members(Json(), rank, {"stages"}));
    ranks.back()["stages_ms"] = rank.requests > 0 ? json_of_stages(test, rank.stages) : Json();
  }
  return ranks;
}

/// What only a server could tell.
void blank_server_figures(Json& test) {
  test["utilisation"] = test["clock_uncertainty_ms"] = nullptr;
  if (test["tokens"].is_null()) return;
  for (const char* name : {"prefill_s", "decode_s", "memory_bytes_per_s", "replicas", "step_tokens",
                           "cache_tokens", "peak_cache_share"})
    test["tokens"][name] = nullptr;
}

Json json_of_test(const TestResult& test) {
  const auto& settings = test.settings;
  Json object;
  object["model"] = settings.model;
  object["scenario"] = json_of(settings.scenario);
  object["backend"] = json_of(settings.backend);
  object["precision"] = json_of(settings.precision);
  object["verdict"] = test.valid ? "VALID" : "INVALID";
  object["samples_per_s"] = test.samples_per_s;
  object["tokens_per_s"] = test.tokens ? Json(test.tokens->tokens_per_s) : Json();
  object["tokens_per_s_per_gpu"] = json_of(tokens_per_s_per_gpu(test));
  object["tokens_per_s_per_user"] = json_of(tokens_per_s_per_user(test));
  object["rate_offered"] = json_of(test.rate_offered_per_s);
  object["flops_per_sample"] = json_of(test.per_sample_flops);
  object["bytes_moved"] = test.moved_bytes;
  object["latency_ms"] = milliseconds(test.latency);
  object["latency_bound_ms"] = json_of(settings.latency_bound_ms);
  object["ttft_ms"] = test.tokens ? milliseconds(test.tokens->ttft) : Json();
  object["ttft_bound_ms"] = json_of(settings.ttft_bound_ms);
  object["tpot_ms"] = test.tokens ? milliseconds(test.tokens->tpot) : Json();
  object["tpot_bound_ms"] = json_of(settings.tpot_bound_ms);
  object["token_gap_ms"] = test.tokens ? milliseconds(test.tokens->token_gap) : Json();
  object["longest_gap_ms"] = test.tokens ? milliseconds(test.tokens->longest_gap) : Json();
  object["stages_ms"] = json_of_stages(test, test.stages);
  object["energy_j"] = test.energy.empty() ? Json() : Json(test.energy.front().energy_j);
  object["energy_scope"] = test.energy.empty() ? Json() : Json(test.energy.front().scope);
  object["tokens_per_kwh"] = test.energy.empty() ? Json() : json_of(tokens_per_kwh(test.energy.front()));
  object["ranks"] = json_of_ranks(test);
  object = with_members(
      std::move(object), test,
      {"valid", "rate_offered_per_s", "per_sample_flops", "moved_bytes", "latency", "stages", "histogram",
       "rank_histograms", "ttft_histogram", "tpot_histogram", "token_gap_histogram", "series", "traces"});
  if (test.endpoint) blank_server_figures(object);
  return object;
}

template <class T>
Json json_of(const T& value) {
  if constexpr (std::is_same_v<T, TestResult>) {
    return json_of_test(value);
  } else if constexpr (std::is_same_v<T, records::Accuracy>) {
    return with_members(Json(), value, {"predictions"});
  } else if constexpr (std::is_same_v<T, records::TokenFigures>) {
    return with_members(Json(), value, {"ttft", "tpot", "token_gap", "longest_gap"});
  } else if constexpr (std::is_same_v<T, records::EnergyTotal>) {
    Json object = with_members(Json(), value);
    object["tokens_per_kwh"] = json_of(tokens_per_kwh(value));
    return object;
  } else if constexpr (std::is_same_v<T, std::vector<Property>>) {
    auto object = Json::object();
    for (const auto& property : value) object[property.name] = property.value;
    return object;
  } else if constexpr (is_vector<T>) {
    auto array = Json::array();
    for (const auto& element : value) array.push_back(json_of(element));
    return array;
  } else if constexpr (is_optional<T>) {
    return value ? json_of(*value) : Json();
  } else if constexpr (Record<T>) {
    return with_members(Json(), value);
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else {
    return value;
  }
}

}  // namespace

std::string to_json(const JobResult& result) {
  Json object;
  object["format_version"] = result.format_version;
  object["ranks"] = result.rank_count;
  object["nodes"] = result.node_count;
  object["complete"] = result.complete;
  object["official"] = result.official;
  object["score"] = json_of(result.score);
  object["acceptance"] = json_of(result.acceptance);
  object = with_members(std::move(object), result, {"rank_count", "node_count", "tuning"});
  object["rank_info"] = json_of(result.ranks);
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string predictions_as_json_lines(const JobResult& result) {
  std::string lines;
  for (const TestResult& test : result.tests) {
    if (!test.accuracy) continue;
    for (const records::Prediction& prediction : test.accuracy->predictions) {
      Json line{{"test", test.test_index + 1}, {"run", test.repeat_index + 1}};
      line = with_members(std::move(line), prediction, {"output"});
      std::istringstream numbers(prediction.output);
      line[test.accuracy->kind] = test.accuracy->kind == "text"
                                      ? Json(prediction.output)
                                      : Json(std::vector<int>{std::istream_iterator<int>(numbers), {}});
      lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    }
  }
  return lines;
}

std::vector<Property> terms_of(const AcceptSettings& accept) {
  const Json members = with_members(Json(), accept, {"baseline", "keys"});
  std::vector<Property> terms;
  for (const auto& [name, value] : members.items()) {
    if (!value.empty()) terms.push_back({name, value.dump(-1, ' ', false, Json::error_handler_t::replace)});
  }
  // It fails only where the deck gives it.
  if (!accept.gives("drift")) std::erase_if(terms, [](const Property& term) { return term.name == "drift"; });
  return terms;
}

std::string keys_as_json() {
  std::vector<std::string> lines;
  for (const records::Key& key : records::keys()) {
    const auto needs = [&](const TestSettings& kind) {
      return key.scope.holds(kind) && !key.scope.holds({});
    };
    const Json row{{"name", key.name},
                   {"stored_as", key.field.stored_name()},
                   {"default", key.field.spell({})},
                   {"only_in_server", needs({.scenario = Scenario::server})},
                   {"only_for_delay", needs({.model = "delay"})},
                   {"defines_work", key.role == records::Role::work},
                   {"label", key.label},
                   {"official_only_by_default", key.official == records::Official::default_only}};
    lines.push_back(row.dump());
  }
  return fmt::format("[\n{}\n]\n", fmt::join(lines, ",\n"));
}

std::string valid_utf8(const std::string& text) {
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace hpinfer::results

#include "plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "inputs/input_file.hpp"
#include "models/text_requests.hpp"
#include "plan/accept.hpp"
#include "plan/deck.hpp"
#include "plan/model_check.hpp"
#include "plan/model_names.hpp"
#include "plan/section.hpp"
#include "plan/sweep.hpp"
#include "plan/user_conf.hpp"
#include "records/errors.hpp"

namespace hpinfer::plan {
namespace {

Deck load_deck(const Request& request) {
  if (request.deck_path.empty()) return {};
  Deck deck = parse_deck(request.deck_path, request.deck_text);
  const auto folder = std::filesystem::path(request.deck_path).parent_path();
  resolve_model_names(deck.defaults, folder);
  for (Section& test : deck.tests) resolve_model_names(test, folder);
  if (!deck.accept) return deck;
  for (records::ModelFloor& floor : deck.accept->model_floors)
    floor.model = resolve_model_name(floor.model, folder);
  if (!deck.accept->baseline.empty()) deck.accept->baseline = resolve_path(deck.accept->baseline, folder);
  return deck;
}

void round_payloads(Plan& plan) {
  for (Test& test : plan.tests) {
    auto& bytes = test.settings.payload_bytes;
    if (bytes % 4 == 0) continue;
    bytes += 4 - bytes % 4;
    const auto warning = test.blame("payload", fmt::format("rounded up to {} bytes, a multiple of 4", bytes));
    if (std::ranges::find(plan.warnings, warning) == plan.warnings.end()) plan.warnings.push_back(warning);
  }
}

/// Of keys that mean nothing without another.
void check_needs(const Test& test) {
  if (test.settings.protocol && test.settings.endpoint.empty())
    test.refuse("protocol", "give the servers' URLs too, with --endpoint");
  if (test.settings.for_accuracy() && test.settings.inputs.empty())
    test.refuse("mode", "give the samples too, with --inputs");
}

/// Reads all of it, so that a bad line is found before anything runs.
void check_trace(const Test& test, const std::function<void()>& heartbeat) {
  const TestSettings& settings = test.settings;
  if (!settings.replays_trace()) return;
  std::error_code absent;
  if (!std::filesystem::exists(settings.arrivals, absent))
    test.refuse("arrivals", "expected poisson, bursty:CV or a trace's file, and there is no such file");
  if (settings.rate_per_s || settings.load)
    test.refuse(settings.load ? "load" : "rate", "a trace has its own rate; change it with --trace-speed");
  if (settings.min_requests > 0) test.refuse("min_requests", "a trace has its own requests; leave this out");
  inputs::summary_of_trace(settings.arrivals, models::length_limits(settings), heartbeat);
}

}  // namespace

std::string Test::blame(std::string_view key, std::string_view problem) const {
  const auto given = origins.find(key);
  const std::string& origin = given == origins.end() ? place : given->second;
  return origin.empty() ? std::string(problem) : fmt::format("{}: {}", origin, problem);
}

void Test::refuse(std::string_view key, std::string_view problem) const {
  throw InputError(blame(key, problem));
}

std::string read_deck(const std::string& path) { return inputs::read_input_file(path, max_deck_bytes); }

Plan make_plan(const Request& request, const std::function<void()>& heartbeat) {
  Plan plan;
  Deck deck = load_deck(request);
  Section given = parse_options(request.options, plan.warnings);
  resolve_model_names(given, {});
  plan.system = std::move(deck.system);
  ModelCheck models;
  std::optional<UserConf> user_conf;
  if (!request.user_conf_path.empty()) user_conf.emplace(request.user_conf_path, request.user_conf_text);
  plan.tests = expand_tests(deck, given, user_conf ? &*user_conf : nullptr, models, plan.warnings);
  if (user_conf) std::ranges::copy(user_conf->warnings(), std::back_inserter(plan.warnings));
  round_payloads(plan);
  for (const Test& test : plan.tests) {
    check_needs(test);
    check_trace(test, heartbeat);
    if (!test.settings.probe && !test.settings.protocol) models.check(test);
  }
  plan.accept = std::move(deck.accept);
  if (!request.baseline.empty() && !plan.accept) plan.accept.emplace();
  if (!request.baseline.empty()) plan.accept->baseline = request.baseline;
  return plan;
}

}  // namespace hpinfer::plan

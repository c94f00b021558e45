#include "measure/http_servers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "measure/concurrency_trials.hpp"
#include "measure/reduction.hpp"
#include "ranks/stop_signal.hpp"
#include "serving/http/first_requests.hpp"
#include "serving/http/logprob_check.hpp"
#include "serving/http/server_shares.hpp"
#include "verdict/doubts.hpp"
#include "verdict/endpoint_verdict.hpp"
#include "verdict/output_check.hpp"

namespace hpinfer::measure {

namespace http = serving::http;

HttpServers::HttpServers(const JobContext& context, const preflight::HttpTest& test,
                         workloads::ModelCache& models, telemetry::Monitor& monitor)
    : SystemUnderTest(context, test, monitor,
                      context.team.world().rank() % static_cast<int>(test.urls.size())),
      test_(test) {
  ranks::Team& team = context.team;
  const int rank = team.world().rank();
  const int ranks = team.world().size();
  if (test_.unchecked.empty()) expected_ = models.host_answers(*test.model, test.settings.model, false);
  team.agree("preparing the samples", [&] {
    const http::Traffic::Setup setup{
        test.settings, test_.access, test.model.get(), test.dataset.get(), expected_, test.index,
        rank,          ranks,        team.heartbeat()};
    traffic_ = test.settings.asks_servers_for_text()
                   ? make_text_traffic(setup, test_.servers.front().vocabulary)
                   : make_tensor_traffic(setup, test_.inputs);
  });
  const int servers = static_cast<int>(test_.urls.size());
  const auto shares = http::server_shares(rank, ranks, servers, test.settings.concurrency.value_or(0));
  const serving::Turn turn = take_turn(std::ranges::any_of(shares, &http::ServerShare::slots));
  client_.emplace(http::Client::Setup{*traffic_, test_.access, test_.servers, servers, rank, ranks,
                                      *test.settings.batch, timeout_s(), turn});
}

double HttpServers::timeout_s() const {
  return test_.settings.request_timeout_s.value_or(test_.settings.timeout_s);
}

void HttpServers::get_ready(const UntimedRun& run) {
  const TestSettings& settings = test_.settings;
  const int servers = static_cast<int>(test_.urls.size());
  errors_.clear();
  // With a rate, the user's concurrency is a limit, and may be more than the servers can queue.
  const bool warms_up_lightly = settings.rate_per_s || settings.scenario == Scenario::users;
  offline_concurrency_ = warms_up_lightly ? servers : settings.concurrency.value_or(servers);
  warm_up(run);
  if (settings.protocol == records::Protocol::openai) refuse_chat_only_servers();
  if (!tunes_concurrency(settings)) return;

  const collectives::Communicator& world = context_.team.world();
  const auto rate_at = [&](int concurrency) {
    offline_concurrency_ = concurrency;
    const TestResult trial = run({.duration_s = concurrency_trial_s(settings)}, "tuning");
    const double rate = ranks::decided_by_first(
        world, [&] { return trial.endpoint->errors.empty() ? trial.samples_per_s : 0; });
    const std::string outcome = rate > 0 ? fmt::format("{:.1f} samples/s", rate) : "requests failed";
    context_.progress.say(fmt::format("    concurrency {}: {}", concurrency, outcome));
    return rate;
  };
  const auto most_per_rank = static_cast<std::int64_t>(world.min(http::Connections::most()));
  offline_concurrency_ = choose_concurrency(servers, most_per_rank * world.size(), rate_at);
}

void HttpServers::refuse_chat_only_servers() const {
  const std::function<void()> heartbeat = context_.team.heartbeat();
  context_.team.agree("asking the servers", [&] {
    for (std::size_t own = 0; own < latest_counts_.size(); ++own) {
      const http::ServerCounts& counts = latest_counts_[own];
      const bool refused = std::ranges::any_of(counts.errors, http::is_refusal, &records::ErrorRow::kind);
      if (counts.row.requests > 0 || !refused) continue;
      // In the form of the test's own prompts, since some servers take only text.
      constexpr std::array<std::int32_t, 2> tokens{100, 101};
      const bool sends_text = test_.dataset && test_.dataset->lines()->samples.front().tokens.empty();
      http::TextAsker asker(test_.access, timeout_s(), heartbeat);
      refuse_chat_only_server(asker, test_.servers[own], test_.access,
                              {.tokens = tokens, .text = sends_text ? "Hello" : ""});
    }
  });
}

TestSettings HttpServers::capacity_settings() const {
  TestSettings settings = test_.settings;
  settings.concurrency = offline_concurrency_;
  return settings;
}

void HttpServers::conclude(TestResult& result, std::span<const std::string> hosts) const {
  if (test_.settings.scenario == Scenario::offline) {
    result.endpoint->concurrency_tuned = !test_.settings.concurrency;
    result.settings.concurrency = offline_concurrency_;
  }
  std::map<std::string, std::int64_t> others = errors_;
  for (const records::ErrorRow& error : result.endpoint->errors) others[error.kind] -= error.count;
  std::vector<std::string> counted;
  for (const auto& [kind, count] : others) {
    if (count > 0) counted.push_back(fmt::format("{} {}", count, kind));
  }
  if (!counted.empty()) {
    result.notes.push_back(
        fmt::format("Requests failed outside the timed run, in warming up, tuning or the search: {}.",
                    fmt::join(counted, ", ")));
  }
  // Accuracy mode has no warm-up to show it.
  if (test_.settings.for_accuracy() && test_.settings.protocol == records::Protocol::openai &&
      result.requests == 0)
    result.notes.emplace_back(
        "No completion was answered. If the servers take only chats, use --protocol openai-chat.");
  verdict::name_endpoint_limit(result, hosts);
}

std::string HttpServers::check_language_model(http::ClientCounts& counts) {
  ranks::Team& team = context_.team;
  std::string obstacle;
  // The first ranks have one link to each server between them.
  const bool asks = team.world().rank() < std::ssize(test_.urls) && !ranks::stop_requested();
  for (std::size_t own = 0; asks && own < counts.servers.size(); ++own) {
    const http::LogprobCheck check = check_logprobs(test_.servers[own], test_.access, timeout_s(),
                                                    *test_.model, expected_, team.heartbeat());
    for (const double error : check.output_errors) counts.servers[own].add_check(error);
    if (!check.obstacle.empty())
      obstacle = fmt::format("at {}, {}", test_.urls[counts.servers[own].server], check.obstacle);
  }
  const std::vector<std::string> obstacles = ranks::gather(team.world(), obstacle);
  return obstacles.empty() ? "" : std::ranges::max(obstacles);
}

TestResult HttpServers::measure(const TimingWindow& window) {
  const ranks::Team& team = context_.team;
  const load::Demand& demand = window.demand;
  const bool offline = demand.scenario == Scenario::offline;
  const int concurrency = offline ? offline_concurrency_ : test_.settings.concurrency.value_or(0);
  serving::ServedCounts served;
  http::ClientCounts counts;
  RankOutcome outcome =
      window.time({}, served, [&](serving::Ledger& ledger, const serving::Observer& observer) {
        counts = client_->run(demand, concurrency, ledger, served, observer);
      });
  latest_counts_ = counts.servers;
  // The meters here are the clients', so only the rates are kept.
  outcome.telemetry.meters.clear();
  for (records::SeriesPoint& point : outcome.telemetry.series)
    point = {point.rank, point.time_s, point.samples_per_s, std::nan("")};

  std::string unchecked = test_.unchecked;
  if (outcome.ledger.tokens && unchecked.empty() && demand.counts) unchecked = check_language_model(counts);
  TestResult result = reduce_over_ranks(team, team.world().split(team.world().rank()), demand, outcome);
  if (demand.each_once)
    result.accuracy = gather_predictions(std::exchange(counts.predictions, {}), traffic_->prediction_kind());
  reduce_http_counts(team, test_.urls, counts, unchecked.empty(), result);
  if (!team.leads()) return result;
  for (const records::ErrorRow& error : result.endpoint->errors) errors_[error.kind] += error.count;
  if (!unchecked.empty()) result.notes.push_back(fmt::format("The answers were NOT CHECKED: {}.", unchecked));
  return result;
}

void HttpServers::describe(TestResult& result) const {
  records::EndpointFigures& endpoint = *result.endpoint;
  result.weights = test_.unchecked.empty() ? test_.model->weights_origin() : "the servers' own";
  result.transport_route = "http";
  result.serving_devices = test_.settings.server_gpus;
  if (test_.unchecked.empty()) result.residual_limit = verdict::output_error_limit(test_.settings.precision);
  endpoint.software = test_.servers.front().software;
  result.notes.emplace_back(
      "Energy is not measured for outside servers, since the meters within reach are the clients'.");
  if (!test_.servers.front().keeps_connections)
    result.notes.emplace_back("Every request opened a connection, since llama.cpp closes it after a stream.");
  ranks::append(result.notes, verdict::doubt_notes(endpoint));
  if (const auto note = verdict::note_on_lengths(result)) result.notes.push_back(*note);
  if (endpoint.cached_tokens > 0) {
    result.notes.push_back(
        fmt::format("The servers took {} of {} prompt tokens from their caches, which flatters TTFT.",
                    *endpoint.cached_tokens, result.tokens->input_tokens));
  }
}

}  // namespace hpinfer::measure

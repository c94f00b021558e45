#include "measure/rank_servers.hpp"

#include <fmt/format.h>

#include <set>

#include "collectives/link_fit.hpp"
#include "measure/reduction.hpp"
#include "measure/replay_check.hpp"
#include "measure/route_trials.hpp"
#include "preflight/transports.hpp"
#include "telemetry/energy_totals.hpp"
#include "verdict/limit.hpp"

namespace hpinfer::measure {

using collectives::now_ns;
using collectives::Route;

RankServers::RankServers(const JobContext& context, const preflight::RankTest& test,
                         const workloads::ModelCache::Entry& model, telemetry::Monitor& monitor)
    : SystemUnderTest(context, test, monitor, test.cell.index),
      test_(test),
      workload_(model.workload),
      check_(model.check),
      scales_note_(model.scales_note),
      cell_group_(context.team.world().split(test.cell.ranks.front())) {
  context.team.together("looking for routes", [&] { routes_ = workload_.routes(test, cell_group_); });
  use(routes_.front());
  if (test.dataset) load_inputs();
}

void RankServers::load_inputs() {
  ranks::Team& team = context_.team;
  const bool sends = !test_.cell.servers.empty();
  const serving::Turn turn = take_turn(sends);
  team.agree("reading " + test_.settings.inputs, [&] {
    if (!sends) return;
    feed_.emplace(
        serving::InputFeed::Setup{test_.settings, *test_.model, *test_.dataset, turn, team.heartbeat()},
        device());
  });
}

kernels::Device& RankServers::device() const {
  return context_.hardware.backend(test_.settings.backend).device();
}

void RankServers::get_ready(const UntimedRun& run) {
  const auto try_route = [&](Route route, const load::Demand& demand) {
    use(route);
    return run(demand, "trying routes");
  };
  if (routes_.size() > 1) {
    const RouteChoice choice = choose_route(routes_, test_.settings, try_route, context_.team.world());
    route_trials_ = choice.trials;
    use(choice.route);
  }
  // Where batches are long, tuning has warmed all there is to warm.
  if (workload_.drains_within(load::warm_up_s(test_.settings.duration_s))) warm_up(run);
}

void RankServers::conclude(TestResult& result, std::span<const std::string> hosts) const {
  result.route_trials = route_trials_;
  verdict::name_limit(result, hosts);
}

void RankServers::use(Route route) {
  if (std::exchange(route_, route) == route) return;
  exchange_.reset();
  transport_.reset();
  workload_.prepare(test_, route);
  limits_ = workload_.limits();
  context_.team.together(fmt::format("connecting over {}", name_of(preflight::transport_of(route))),
                         [&] { connect(); });
}

std::vector<std::optional<verdict::LinkModel>> RankServers::fit_links(
    collectives::Transport& transport) const {
  std::optional<verdict::LinkModel> link;
  if (const auto fit = fit_transport(cell_group_, transport, device()))
    link = {fit->latency_s, fit->bytes_per_s};
  return ranks::gather(context_.team.world(), link);
}

void RankServers::connect() {
  transport_ = preflight::open_transport(cell_group_, *route_, device());
  links_ = fit_links(*transport_);
  answer_links_.clear();
  if (route_ == Route::nccl)
    answer_links_ = fit_links(*preflight::open_transport(cell_group_, Route::mpi_host, device()));
  exchange_.emplace(test_.cell, cell_group_, *transport_, device(), limits_);
}

/// Polling takes time from compute on the same core, so the loop spins only on a core that is spare.
serving::Naps RankServers::naps() const {
  const int own_threads = context_.hardware.binding().own_threads;
  const bool computes_here = !is_gpu(test_.settings.backend) && check_.has_samples();
  if (!computes_here && own_threads >= 2) return {};
  const double idle_s = own_threads == 0 ? 200e-6 : 50e-6;
  // Alone in Offline, nothing happens until a batch ends, which wakes the loop.
  const bool undisturbed = test_.cell.ranks.size() == 1 && !test_.settings.splits_model() &&
                           test_.settings.scenario == Scenario::offline && !feed_;
  if (computes_here && undisturbed) return {.computing_s = 50e-3, .idle_s = idle_s};
  return {.computing_s = computes_here ? 1e-3 : idle_s, .idle_s = idle_s};
}

bool RankServers::sets_checks_apart() const {
  const TestSettings& settings = test_.settings;
  if (settings.for_accuracy() || !settings.has_users_lengths()) return false;
  // Whole batches are sent as one, and check samples must then visit every place in them.
  const bool sends_batches =
      settings.scenario == Scenario::offline || settings.scenario == Scenario::multi_stream;
  return test_.model->decoder() != nullptr || !sends_batches;
}

int RankServers::serving_devices() const {
  const auto servers = std::span(context_.ranks).first(context_.ranks.size() - test_.settings.clients);
  if (!is_gpu(test_.settings.backend)) return static_cast<int>(servers.size());
  std::set<std::pair<int, std::string>> gpus;
  for (const RankInfo& rank : servers) gpus.emplace(rank.node, rank.device_uuid);
  return static_cast<int>(gpus.size());
}

TestResult RankServers::measure(const TimingWindow& window) {
  serving::ServedCounts served;
  const auto server = workload_.make_server(*exchange_, served, naps().computing_s);
  const serving::Client::Setup setup{test_.cell,
                                     workload_.answer_reader(),
                                     feed_ ? feed_->pool() : workload_.pool(),
                                     check_,
                                     limits_,
                                     test_.settings.timeout_s,
                                     feed_ ? &*feed_ : nullptr,
                                     sets_checks_apart(),
                                     test_.settings.expert_parallel > 1 && !feed_,
                                     test_.model->decoder()};
  const auto serve_cell = [&](serving::Ledger& ledger, const serving::Observer& observer) {
    serving::Client client(setup, window.demand, *exchange_, ledger);
    serve(client, server.get(), *exchange_, naps(), observer);
    cell_group_.wait_until([&] { return exchange_->settle(); });
  };
  RankOutcome outcome = window.time(measure_clock_offsets(cell_group_), served, serve_cell);
  if (server) outcome.steps = server->step_counts();
  const auto offsets_after = measure_clock_offsets(cell_group_);
  outcome.ledger.correct_drift(offsets_after, now_ns());
  // A replay takes as long as the host's answers did, which is too long for every trial of a search.
  if (window.demand.counts && !outcome.ledger.routed_answers.empty()) {
    replay_kept_answers(*test_.model, check_, test_.precision.products == kernels::DataType::fp8,
                        context_.hardware.binding().threads, context_.team.heartbeat(), outcome.ledger);
  }

  TestResult result = reduce_over_ranks(context_.team, cell_group_, window.demand, outcome);
  if (window.demand.each_once) {
    result.accuracy = gather_predictions(feed_ ? feed_->predictions() : std::vector<records::Prediction>(),
                                         workload_.prediction_kind());
  }
  return result;
}

void RankServers::describe(TestResult& result) const {
  const TestSettings& settings = test_.settings;
  result.checks_apart = sets_checks_apart();
  result.serving_devices = serving_devices();
  result.weights = test_.model->weights_origin();
  result.transport_route = records::name_of(*route_);
  if (settings.transport == TransportKind::automatic)
    result.settings.transport = preflight::transport_of(*route_);
  if (check_.has_samples())
    result.residual_limit = verdict::output_error_limit(settings.coarsest_precision());
  if (result.replay) {
    result.replay->pick_error_limit = verdict::pick_error_limit(settings.coarsest_precision());
    result.notes.push_back(coverage_of(*result.replay));
  }
  if (!scales_note_.empty()) result.notes.push_back(scales_note_);
  workload_.describe(result);
  if (!settings.splits_model()) result.traffic = verdict::batch_account(result, links_);
  const models::SamplePool& pool = workload_.pool();
  const std::size_t answer_bytes = sizeof(float) * pool[pool.size() - 1].output_floats;
  if (const auto note = verdict::crowded_answer_path(result, answer_links_, answer_bytes))
    result.notes.push_back(*note);
  std::vector<RankInfo> metered = context_.ranks;
  if (!is_gpu(settings.backend)) {
    for (RankInfo& rank : metered) rank.pci_bus_id.clear();
  }
  telemetry::EnergySummary energy = telemetry::total_energy(result.meters, metered, result.samples);
  result.energy = std::move(energy.totals);
  if (result.tokens && result.tokens->output_tokens > 0) {
    for (records::EnergyTotal& total : result.energy) {
      total.per_token_j = total.energy_j / static_cast<double>(result.tokens->output_tokens);
      if (result.users && result.samples > 0)
        total.per_sample_j = *total.per_token_j * *result.tokens->mean_output_tokens;
    }
  }
  result.notes.insert(result.notes.end(), energy.notes.begin(), energy.notes.end());
}

}  // namespace hpinfer::measure

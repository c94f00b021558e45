#include "run/test_bench.hpp"

#include <fmt/format.h>

#include "collectives/link_fit.hpp"
#include "run/provenance.hpp"
#include "run/token_pooling.hpp"
#include "telemetry/energy_totals.hpp"

namespace hpinfer::run {

using collectives::now_ns;
using collectives::Route;

TestBench::TestBench(const Facilities& facilities, const ReadyTest& test, const ModelCache::Entry& model,
                     telemetry::Monitor& monitor)
    : Bench(facilities, test, monitor),
      workload_(model.workload),
      check_(model.check),
      cell_group_(facilities.team.world().split(test.cell.ranks.front())) {
  facilities.team.together("looking for routes", [&] { routes_ = find_routes(); });
  use(routes_.front());
  if (test.dataset) load_inputs();
}

void TestBench::load_inputs() {
  Team& team = facilities_.team;
  const bool sends = !test_.cell.servers.empty();
  const serving::Turn turn = take_turn(sends);
  team.agree("reading " + test_.settings.inputs, [&] {
    if (!sends) return;
    feed_.emplace(
        serving::InputFeed::Setup{test_.settings, *test_.model, *test_.dataset, turn, team.heartbeat()},
        device());
  });
}

kernels::Device& TestBench::device() const {
  return facilities_.hardware.backend(test_.settings.backend).device();
}

std::vector<Route> TestBench::find_routes() const {
  const Team& team = facilities_.team;
  if (test_.model->decoder() == nullptr)
    return routes_for(team, cell_group_, test_.settings.transport, device());
  // A scheduler reads prompts on the host, and NCCL is then free for the all-reduce.
  return {team.world().all(cell_group_.size() == 1) ? Route::none : Route::mpi_host};
}

void TestBench::use(Route route) {
  if (std::exchange(route_, route) == route) return;
  exchange_.reset();
  transport_.reset();
  workload_.prepare(test_, route);
  limits_ = workload_.limits();
  facilities_.team.together(fmt::format("connecting over {}", name_of(transport_of(route))),
                            [&] { connect(); });
}

std::vector<std::optional<verdict::Link>> TestBench::fit_links(collectives::Transport& transport) const {
  std::optional<verdict::Link> link;
  if (const auto fit = fit_transport(cell_group_, transport, device()))
    link = {fit->latency_s, fit->bytes_per_s};
  return gather(facilities_.team.world(), link);
}

void TestBench::connect() {
  transport_ = open_transport(cell_group_, *route_, device());
  links_ = fit_links(*transport_);
  answer_links_.clear();
  if (route_ == Route::nccl)
    answer_links_ = fit_links(*open_transport(cell_group_, Route::mpi_host, device()));
  exchange_.emplace(test_.cell, cell_group_, *transport_, device(), limits_);
}

/// Polling takes time from compute on the same core, so the loop spins only on a core that is spare.
serving::Naps TestBench::naps() const {
  const int own_threads = facilities_.hardware.binding().own_threads;
  const bool on_gpu = test_.settings.backend == records::BackendKind::cuda;
  const bool computes_here = !on_gpu && check_.has_probes();
  if (!computes_here && own_threads >= 2) return {};
  const double idle_s = own_threads == 0 ? 200e-6 : 50e-6;
  // Alone in Offline, nothing happens until a batch ends, which wakes the loop.
  const bool undisturbed = test_.cell.ranks.size() == 1 && test_.settings.tensor_parallel.value_or(1) == 1 &&
                           test_.settings.scenario == records::Scenario::offline && !feed_;
  if (computes_here && undisturbed) return {.computing_s = 50e-3, .idle_s = idle_s};
  return {.computing_s = computes_here ? 1e-3 : idle_s, .idle_s = idle_s};
}

records::TestResult TestBench::measure(const load::Demand& demand) {
  Team& team = facilities_.team;
  const serving::Cell& cell = test_.cell;
  const double timeout_s = test_.settings.timeout_s;
  serving::ServedCounts served;
  const auto server = workload_.make_server(*exchange_, served, naps().computing_s);
  auto offsets = measure_clock_offsets(cell_group_);
  // The second barrier finds no rank napping, so that all start within microseconds.
  team.world().barrier();
  team.world().barrier();
  const std::string start_utc = utc_now();
  monitor_.start([&] { return telemetry::Work{served.samples, static_cast<double>(served.busy_ns) * 1e-9}; });
  serving::Ledger ledger(cell, std::move(offsets), now_ns(), demand.bounds, most_traces());
  serving::Client client({cell, *test_.model, feed_ ? feed_->pool() : workload_.pool(), check_, limits_,
                          timeout_s, feed_ ? &*feed_ : nullptr},
                         demand, *exchange_, ledger);
  serve(client, server.get(), *exchange_, naps(), [&] { return observe(demand, ledger, served); });
  cell_group_.wait_until([&] { return exchange_->settle(); });
  // A node's meters cover all its ranks, so the window closes when the last rank is done.
  team.world().barrier();
  const RankOutcome outcome{
      cell,           cell_group_, ledger, served, server ? server->step_counts() : serving::StepCounts{},
      monitor_.stop()};
  const std::string end_utc = utc_now();

  const auto offsets_after = measure_clock_offsets(cell_group_);
  ledger.correct_drift(offsets_after, now_ns());
  records::TestResult result = pool_run(team, demand, outcome);
  if (test_.model->decoder() != nullptr) pool_tokens(team, outcome, result);
  if (demand.each_once) {
    const char* kind = test_.dataset->images() != nullptr ? "classes" : "span";
    if (test_.model->decoder() != nullptr) kind = "tokens";
    result.accuracy =
        pool_predictions(feed_ ? feed_->predictions() : std::vector<records::Prediction>(), kind);
  }
  result.start_utc = start_utc;
  result.end_utc = end_utc;
  return result;
}

void TestBench::describe(records::TestResult& result) const {
  const records::TestSettings& settings = test_.settings;
  result.weights = test_.model->weights_origin();
  result.transport_route = records::name_of(*route_);
  if (settings.transport == records::TransportKind::automatic)
    result.settings.transport = transport_of(*route_);
  if (check_.has_probes()) result.residual_limit = verdict::residual_limit(settings.precision);
  workload_.describe(result);
  if (settings.tensor_parallel.value_or(1) == 1) result.traffic = verdict::batch_account(result, links_);
  const models::SamplePool& pool = workload_.pool();
  const std::size_t answer_bytes = sizeof(float) * pool[pool.size() - 1].output_floats;
  if (const auto note = verdict::crowded_answer_path(result, answer_links_, answer_bytes))
    result.notes.push_back(*note);
  std::vector<records::RankInfo> metered = facilities_.ranks;
  if (settings.backend != records::BackendKind::cuda) {
    for (records::RankInfo& rank : metered) rank.pci_bus_id.clear();
  }
  telemetry::EnergySummary energy = telemetry::total_energy(result.meters, metered, result.samples);
  result.energy = std::move(energy.totals);
  if (result.tokens && result.tokens->output_tokens > 0) {
    for (records::EnergyTotal& total : result.energy) {
      total.per_token_j = total.energy_j / static_cast<double>(result.tokens->output_tokens);
    }
  }
  result.notes.insert(result.notes.end(), energy.notes.begin(), energy.notes.end());
}

}  // namespace hpinfer::run

#include "measure/timing_window.hpp"

#include <algorithm>

#include "measure/steady_window.hpp"
#include "ranks/stop_signal.hpp"
#include "records/text.hpp"

namespace hpinfer::measure {
namespace {

constexpr int traces_per_run = 4096;

void show_progress(const TimingWindow& window, const serving::Ledger& ledger,
                   const serving::ServedCounts& served) {
  const double elapsed_s =
      static_cast<double>(collectives::now_ns() - ledger.start_ns() - ledger.fill_ns()) * 1e-9;
  double planned_s = window.demand.duration_s;
  if (window.demand.each_once && ledger.issued > 0) {
    const double own_samples = static_cast<double>(window.demand.min_requests) * window.cell.load_share;
    planned_s = elapsed_s * own_samples / static_cast<double>(ledger.issued);
  }
  if (!window.context.progress.due(elapsed_s, planned_s)) return;
  ranks::ProgressState state{elapsed_s, std::max(planned_s, 1e-3),
                             static_cast<double>(served.samples) / elapsed_s};
  if (ledger.latency.histogram.count() > 0) state.p99_ms = ledger.latency.histogram.percentile_ms(0.99);
  if (window.cell.computes()) {
    state.utilisation = static_cast<double>(served.busy_ns) * 1e-9 / elapsed_s;
    if (const auto power = window.monitor.power()) state.watts = power->watts;
  }
  window.context.progress.show(state);
}

/// Returns whether the run may go on.
bool keep_watch(const TimingWindow& window, const RankOutcome& outcome) {
  window.context.team.beat();
  if (outcome.ledger.counting()) show_progress(window, outcome.ledger, outcome.served);
  return !ranks::stop_requested();
}

/// Returns the time.
std::string start_meters(const TimingWindow& window, const serving::ServedCounts& served) {
  std::string start_utc = records::utc_now();
  window.monitor.start(
      [&] { return telemetry::Work{served.samples, static_cast<double>(served.busy_ns) * 1e-9}; });
  return start_utc;
}

void stop_meters(const TimingWindow& window, RankOutcome& outcome) {
  outcome.telemetry = window.monitor.stop();
  outcome.end_utc = records::utc_now();
}

void time_users(const TimingWindow& window, serving::ServedCounts& served, const TimingWindow::Serve& serve,
                RankOutcome& outcome) {
  // The ranks' windows differ by a few of these.
  constexpr std::int64_t vote_gap_ns = 2'000'000;
  const collectives::Communicator& world = window.context.team.world();
  serving::Ledger& ledger = outcome.ledger;
  ledger.await_window({window.demand, window.share, world.rank(), ledger.start_ns()});
  served.counting = false;
  const auto on_opening = [&] {
    served.counting = true;
    outcome.start_utc = start_meters(window, served);
  };
  const auto on_closing = [&] {
    served.counting = false;
    stop_meters(window, outcome);
  };
  SteadyWindow steady(
      {world, window.demand, window.share.of_users(window.demand.users), ledger, on_opening, on_closing});
  const auto goes_on = [&] {
    steady.step(ranks::stop_requested());
    return keep_watch(window, outcome);
  };
  serve(ledger, {goes_on, vote_gap_ns});
  steady.finish();
  outcome.was_filled = steady.was_filled();
}

}  // namespace

RankOutcome TimingWindow::time(std::vector<collectives::ClockOffset> offsets, serving::ServedCounts& served,
                               const Serve& serve) const {
  const collectives::Communicator& world = context.team.world();
  const std::size_t most_traces = std::max(traces_per_run / world.size(), 4);
  // The second barrier finds no rank napping, so that all start within microseconds.
  world.barrier();
  world.barrier();
  const bool has_users = demand.scenario == Scenario::users;
  const std::string start_utc = has_users ? "" : start_meters(*this, served);
  RankOutcome outcome{
      cell, served, {cell, std::move(offsets), collectives::now_ns(), demand.bounds, most_traces}, start_utc};
  if (has_users) {
    time_users(*this, served, serve, outcome);
    return outcome;
  }
  serve(outcome.ledger, {[&] { return keep_watch(*this, outcome); }});
  // A node's meters cover all its ranks.
  world.barrier();
  stop_meters(*this, outcome);
  return outcome;
}

}  // namespace hpinfer::measure

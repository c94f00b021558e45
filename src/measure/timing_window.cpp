#include "measure/timing_window.hpp"

#include <algorithm>

#include "ranks/stop_signal.hpp"
#include "records/text.hpp"

namespace hpinfer::measure {
namespace {

constexpr int traces_per_run = 4096;

void show_progress(const TimingWindow& window, const serving::Ledger& ledger,
                   const serving::ServedCounts& served) {
  const double elapsed_s = static_cast<double>(collectives::now_ns() - ledger.start_ns()) * 1e-9;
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

}  // namespace

RankOutcome TimingWindow::time(std::vector<collectives::ClockOffset> offsets,
                               const serving::ServedCounts& served, const Serve& serve) const {
  const collectives::Communicator& world = context.team.world();
  const std::size_t most_traces = std::max(traces_per_run / world.size(), 4);
  // The second barrier finds no rank napping, so that all start within microseconds.
  world.barrier();
  world.barrier();
  const std::string start_utc = records::utc_now();
  monitor.start([&] { return telemetry::Work{served.samples, static_cast<double>(served.busy_ns) * 1e-9}; });
  serving::Ledger ledger(cell, std::move(offsets), collectives::now_ns(), demand.bounds, most_traces);
  serve(ledger, [&] {
    context.team.beat();
    show_progress(*this, ledger, served);
    return !ranks::stop_requested();
  });
  // A node's meters cover all its ranks.
  world.barrier();
  telemetry::Window telemetry = monitor.stop();
  return {cell, served, std::move(ledger), start_utc, records::utc_now(), std::move(telemetry)};
}

}  // namespace hpinfer::measure

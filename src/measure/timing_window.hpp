// The time for which a run is measured. This is its one definition, for all kinds of server.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "measure/job_context.hpp"
#include "serving/service.hpp"
#include "telemetry/monitor.hpp"

namespace hpinfer::measure {

/// What one rank saw of one run.
struct RankOutcome {
  const serving::Cell& cell;
  const serving::ServedCounts& served;
  serving::Ledger ledger;
  std::string start_utc;
  std::string end_utc;
  telemetry::Window telemetry;
  serving::StepCounts steps;
};

struct TimingWindow {
  using Serve = std::function<void(serving::Ledger&, const serving::Observer&)>;

  const JobContext& context;
  const serving::Cell& cell;
  telemetry::Monitor& monitor;
  const load::Demand& demand;

  /// Collective. It opens on all ranks at once, and closes when `serve` has returned on the last. `offsets`
  /// are those of the cell's clocks.
  [[nodiscard]] RankOutcome time(std::vector<collectives::ClockOffset> offsets,
                                 const serving::ServedCounts& served, const Serve& serve) const;
};

}  // namespace hpinfer::measure

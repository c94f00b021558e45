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
  bool was_filled = false;  ///< by the users, when the window opened
};

struct TimingWindow {
  using Serve = std::function<void(serving::Ledger&, const serving::Observer&)>;

  const JobContext& context;
  const serving::Cell& cell;
  telemetry::Monitor& monitor;
  const load::Demand& demand;
  load::ClientShare share;

  /// Collective. It opens on all ranks at once, and closes when `serve` has returned on the last; with users,
  /// it is a `SteadyWindow` within that. `offsets` are those of the cell's clocks.
  [[nodiscard]] RankOutcome time(std::vector<collectives::ClockOffset> offsets, serving::ServedCounts& served,
                                 const Serve& serve) const;
};

}  // namespace hpinfer::measure

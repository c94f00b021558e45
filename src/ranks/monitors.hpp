#pragma once

#include <map>
#include <set>

#include "ranks/hardware.hpp"
#include "telemetry/monitor.hpp"

namespace hpinfer::ranks {

/// This rank's meters: those for tests on the GPU, and those for tests on the CPU.
class Monitors {
 public:
  Monitors(Team& team, const Hardware& hardware) : team_(team), hardware_(hardware) {}

  /// Collective. The first call measures idle power, so it comes before any load.
  telemetry::Monitor& for_backend(BackendKind backend);

 private:
  Team& team_;
  const Hardware& hardware_;
  std::map<bool, telemetry::Monitor> by_gpu_use_;
  std::set<bool> rested_;  ///< those that know their idle power
};

/// The readings of all ranks, from a window of `seconds` in which nothing runs. Collective; on rank 0.
std::vector<records::EnergyReading> read_idle_meters(Team& team, telemetry::Monitor& monitor, double seconds);

}  // namespace hpinfer::ranks

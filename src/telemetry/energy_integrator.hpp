#pragma once

#include <optional>
#include <string>

#include "telemetry/meters.hpp"

namespace hpinfer::telemetry {

/// The energy of one meter over one window, from its first reading to its last.
class EnergyIntegrator {
 public:
  explicit EnergyIntegrator(const Meter& meter) : meter_(&meter), problem_(meter.works() ? "" : meter.note) {}

  /// Reads the meter. `time_s` never goes back.
  void read(double time_s);

  [[nodiscard]] const Meter& meter() const { return *meter_; }
  [[nodiscard]] double window_s() const { return latest_s_ - first_s_.value_or(0); }
  [[nodiscard]] Reading energy_j() const;
  /// As of the latest reading.
  [[nodiscard]] std::optional<double> watts() const { return watts_; }

 private:
  [[nodiscard]] Reading energy_since_latest(double value, double gap_s) const;

  const Meter* meter_;
  std::string problem_;         ///< spoils the window
  std::string latest_problem_;  ///< spoils it only if no good reading follows
  std::optional<double> first_s_;
  double latest_s_ = 0;
  double latest_value_ = 0;
  double energy_j_ = 0;
  std::optional<double> watts_;
};

}  // namespace hpinfer::telemetry

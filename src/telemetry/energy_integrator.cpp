#include "telemetry/energy_integrator.hpp"

#include <fmt/format.h>

namespace hpinfer::telemetry {
namespace {

/// More than any CPU package draws: it bounds how soon a counter can go all the way round.
constexpr double highest_package_w = 2000;
/// Bridging a longer gap between samples of power would be an estimate.
constexpr double longest_sampling_gap_s = 5;

Reading missing(std::string why) { return {std::nullopt, std::move(why)}; }

}  // namespace

void EnergyIntegrator::read(double time_s) {
  watts_.reset();
  if (!meter_->works()) return;
  const Reading reading = meter_->joules ? meter_->joules() : meter_->watts();
  latest_problem_ = reading.problem;
  if (!reading.value) {
    if (!first_s_) problem_ = reading.problem;
    return;
  }
  // A counter that moves in coarse steps gives a ragged power, so a meter's own comes first.
  if (meter_->watts) watts_ = meter_->joules ? meter_->watts().value : reading.value;
  if (first_s_) {
    const double gap_s = time_s - latest_s_;
    const Reading step = energy_since_latest(*reading.value, gap_s);
    if (!step.value) problem_ = step.problem;
    energy_j_ += step.value.value_or(0);
    if (!meter_->watts && step.value && gap_s > 0) watts_ = *step.value / gap_s;
  } else {
    first_s_ = time_s;
  }
  if (energy_j_ == 0 && watts_ == 0.0) watts_.reset();  // a dead meter, as in many virtual machines
  latest_s_ = time_s;
  latest_value_ = *reading.value;
}

Reading EnergyIntegrator::energy_since_latest(double value, double gap_s) const {
  if (!meter_->joules) {
    if (gap_s > longest_sampling_gap_s) return missing("power went unsampled for too long");
    return {(latest_value_ + value) / 2 * gap_s, {}};
  }
  if (meter_->wrap_j > 0 && gap_s * highest_package_w > meter_->wrap_j)
    return missing("the counter went unread for so long that it may have wrapped unseen");
  const double step_j = value - latest_value_ + (value < latest_value_ ? meter_->wrap_j : 0);
  if (step_j < 0) return missing("the counter went backwards");
  return {step_j, {}};
}

Reading EnergyIntegrator::energy_j() const {
  if (!problem_.empty()) return missing(problem_);
  if (!latest_problem_.empty()) return missing(latest_problem_);
  if (window_s() < meter_->shortest_window_s) {
    return missing(
        fmt::format("the window is shorter than the {:g} s that the meter needs", meter_->shortest_window_s));
  }
  if (energy_j_ <= 0) return missing(meter_->joules ? "the counter did not advance" : "the meter reads zero");
  return {energy_j_, {}};
}

}  // namespace hpinfer::telemetry

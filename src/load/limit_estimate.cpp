#include "load/limit_estimate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hpinfer::load {
namespace {

// The grid, in shares of the capacity.
constexpr double lowest_share = 1e-4;
constexpr double highest_share = 4;
constexpr double grid_step = 0.001;

/// Of a run that fails, or passes, whatever its rate.
constexpr double chance_of_fluke = 0.02;

/// Student's density with two degrees of freedom, unscaled.
double heavy_tailed(double deviations) { return std::pow(1 + deviations * deviations / 2, -1.5); }

double logistic(double value) { return 1 / (1 + std::exp(-value)); }

}  // namespace

double chance_spread(std::int64_t requests) {
  return 0.003 + 1.5 / std::sqrt(static_cast<double>(std::max<std::int64_t>(requests, 25)));
}

LimitEstimate::LimitEstimate(double capacity_per_s, double guess_per_s, double spread)
    : capacity_per_s_(capacity_per_s),
      weights_(static_cast<std::size_t>(std::log(highest_share / lowest_share) / grid_step)) {
  for (std::size_t cell = 0; cell < weights_.size(); ++cell)
    weights_[cell] = heavy_tailed((log_rate(cell) - std::log(guess_per_s)) / spread);
}

double LimitEstimate::log_rate(std::size_t cell) const {
  return std::log(lowest_share * capacity_per_s_) + grid_step * static_cast<double>(cell);
}

std::optional<double> LimitEstimate::implied_limit_per_s(const RateEvidence& run) const {
  // A backlog grows by what is offered over what is served.
  if (run.backlog_growth > 0) return run.rate_per_s / (1 + run.backlog_growth);
  // A run that failed with room to spare did so for a cause that says nothing of the distance.
  if (!run.headroom || (!run.passed && *run.headroom >= 1)) return std::nullopt;
  // A queue's tail latency goes as one over its spare capacity. The true capacity may be above the measured.
  const double spare_per_s = std::max(capacity_per_s_ - run.rate_per_s, 0.1 * run.rate_per_s);
  return std::max(run.rate_per_s + spare_per_s * (1 - 1 / *run.headroom), run.rate_per_s / 2);
}

void LimitEstimate::add(const RateEvidence& run) {
  const double noise = chance_spread(run.requests);
  const double log_offered = std::log(run.rate_per_s);
  const double log_served = log_offered - std::log1p(run.backlog_growth);
  const std::optional<double> implied_per_s = implied_limit_per_s(run);
  for (std::size_t cell = 0; cell < weights_.size(); ++cell) {
    const double chance_to_pass = logistic(2 * (log_rate(cell) - log_served) / noise);
    weights_[cell] *= chance_of_fluke + (run.passed ? chance_to_pass : 1 - chance_to_pass);
    if (!implied_per_s) continue;
    // The further it reaches from the rate that ran, the less the implied limit can be trusted.
    const double log_implied = std::log(*implied_per_s);
    weights_[cell] *=
        heavy_tailed((log_rate(cell) - log_implied) / (noise + 0.6 * std::abs(log_implied - log_offered)));
  }
}

double LimitEstimate::quantile_per_s(double probability) const {
  double left = probability * std::reduce(weights_.begin(), weights_.end());
  std::size_t cell = 0;
  for (; cell + 1 < weights_.size() && weights_[cell] < left; ++cell) left -= weights_[cell];
  return std::exp(log_rate(cell));
}

double LimitEstimate::spread() const { return std::log(quantile_per_s(0.75) / quantile_per_s(0.25)) / 2; }

}  // namespace hpinfer::load

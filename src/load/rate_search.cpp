#include "load/rate_search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "load/early_stopping.hpp"

namespace hpinfer::load {
namespace {

/// Of the capacity. A short trial may pass at any rate, where a server has room to absorb all of it.
constexpr double highest_trial_share = 1.3;
/// How far short runs mislead about long ones, however many there are.
constexpr double short_trial_bias = 0.03;
/// The search ends with a valid run this close to its estimate, or as close as chance lets it tell.
constexpr double resolution = 0.015;

/// Where a full run aims while none has been valid: ever lower, since the test needs a valid one.
struct Retreat {
  double chance_to_fail;
  double most_share;  ///< of the lowest rate that failed in full
};
constexpr std::array<Retreat, most_full_runs> retreats{{{0.4, 1}, {0.25, 0.99}, {0.1, 0.97}, {0.02, 0.93}}};

class Search {
 public:
  Search(const SearchSetup& setup, const std::function<RateEvidence(const RateTrial&)>& run)
      : setup_(setup), run_(run), estimate_(setup.capacity_per_s, first_rate_per_s(), 0.2) {}

  records::RateBracket find() {
    run_short_trials();
    if (highest_short_trial_passed_ == 0) {
      attempt(RateTrial::Kind::futile, std::ranges::min(failed_rates_) / 2);
    } else if (is_too_slow_at_any_rate()) {
      attempt(RateTrial::Kind::futile, highest_short_trial_passed_);
    } else if (estimate_.median_per_s() < lowest_useful_rate_per_s()) {
      attempt(RateTrial::Kind::futile, std::min(highest_short_trial_passed_, estimate_.median_per_s()));
    } else {
      confirm();
    }
    return {valid_per_s_, lowest_failure_above(valid_per_s_.value_or(0))};
  }

 private:
  [[nodiscard]] double first_rate_per_s() const { return first_trial_share * setup_.capacity_per_s; }

  /// Below it, a full run has too few requests for early stopping even with none late.
  [[nodiscard]] double lowest_useful_rate_per_s() const {
    const std::int64_t fewest = requests_required(0.99, 0);
    if (setup_.min_requests >= fewest) return 0;
    return static_cast<double>(fewest + 1) / longest_full_run_s(setup_.duration_s);
  }

  [[nodiscard]] bool is_too_slow_at_any_rate() const {
    return setup_.capacity_per_s < lowest_useful_rate_per_s();
  }

  [[nodiscard]] std::optional<double> lowest_failure_above(double rate_per_s) const {
    std::optional<double> lowest;
    for (const double failed : failed_rates_) {
      if (failed > rate_per_s) lowest = std::min(failed, lowest.value_or(failed));
    }
    return lowest;
  }

  RateEvidence attempt(RateTrial::Kind kind, double rate_per_s) {
    const RateEvidence evidence = run_({kind, rate_per_s});
    estimate_.add(evidence);
    if (!evidence.passed && kind != RateTrial::Kind::futile) failed_rates_.push_back(rate_per_s);
    if (evidence.passed && kind != RateTrial::Kind::short_trial) valid_per_s_ = rate_per_s;
    return evidence;
  }

  void run_short_trials() {
    const double highest_per_s = highest_trial_share * setup_.capacity_per_s;
    double rate_per_s = first_rate_per_s();
    double spent_s = 0;
    for (int trials = 1; trials <= most_short_trials; ++trials) {
      const RateEvidence evidence = attempt(RateTrial::Kind::short_trial, rate_per_s);
      spent_s += short_trial_duration_s(setup_.duration_s, rate_per_s);
      // A handful of requests seems to build a backlog by chance, so there it is enough to be on time.
      if (is_too_slow_at_any_rate() && evidence.headroom >= 1) {
        highest_short_trial_passed_ = rate_per_s;
        return;
      }
      if (evidence.passed) highest_short_trial_passed_ = std::max(highest_short_trial_passed_, rate_per_s);
      if (highest_short_trial_passed_ == 0) {
        if (evidence.all_late) return;
        // Ever longer strides, so that the trials reach a limit far below the capacity.
        rate_per_s = std::min(estimate_.median_per_s(), rate_per_s * std::pow(0.85, trials - 1));
        continue;
      }
      const bool bracketed = !failed_rates_.empty();
      const bool known_well = estimate_.spread() < short_trial_bias / 4 || spent_s >= setup_.duration_s;
      const bool too_slow = estimate_.quantile_per_s(0.9) < lowest_useful_rate_per_s();
      // By now a full run, which tells more, costs less than the trials have.
      const bool too_long = spent_s >= 2 * setup_.duration_s;
      if ((bracketed && known_well) || too_slow || too_long || highest_short_trial_passed_ == highest_per_s)
        return;
      rate_per_s = std::min(estimate_.median_per_s(), highest_per_s);
    }
  }

  void confirm() {
    estimate_ = {setup_.capacity_per_s, estimate_.median_per_s(),
                 std::hypot(estimate_.spread(), short_trial_bias)};
    double rate_per_s = highest_trial_share * setup_.capacity_per_s;
    for (const Retreat& retreat : retreats) {
      rate_per_s = valid_per_s_ ? std::max(estimate_.quantile_per_s(retreats[0].chance_to_fail),
                                           *valid_per_s_ * (1 + resolution / 2))
                                : std::min(estimate_.quantile_per_s(retreat.chance_to_fail),
                                           retreat.most_share * rate_per_s);
      rate_per_s = std::max(rate_per_s, lowest_useful_rate_per_s());
      const RateEvidence evidence = attempt(RateTrial::Kind::full, rate_per_s);
      if (evidence.wrong_answers) {
        valid_per_s_.reset();
        return;
      }
      if (valid_per_s_ ? is_settled(evidence.requests) : rate_per_s == lowest_useful_rate_per_s()) return;
    }
  }

  [[nodiscard]] bool is_settled(std::int64_t requests) const {
    const double near_enough = std::max(resolution, chance_spread(requests) / 2);
    return lowest_failure_above(*valid_per_s_) &&
           *valid_per_s_ * (1 + near_enough) >= estimate_.median_per_s();
  }

  SearchSetup setup_;
  const std::function<RateEvidence(const RateTrial&)>& run_;
  LimitEstimate estimate_;
  double highest_short_trial_passed_ = 0;
  std::optional<double> valid_per_s_;  ///< the highest of a full run
  std::vector<double> failed_rates_;
};

}  // namespace

records::RateBracket search_rate(const SearchSetup& setup,
                                 const std::function<RateEvidence(const RateTrial&)>& run) {
  return Search(setup, run).find();
}

double short_trial_duration_s(double duration_s, double rate_per_s) {
  constexpr double telling_requests = 300;
  const double usual_s = std::clamp(duration_s / 10, 1.0, 15.0);
  return std::min(duration_s, std::clamp(telling_requests / rate_per_s, usual_s, 30.0));
}

double longest_full_run_s(double duration_s) {
  return std::max(duration_s, std::min(10 * duration_s, 120.0));
}

std::int64_t stretched_requests(double duration_s, double rate_per_s) {
  const auto within_reach = static_cast<std::int64_t>(longest_full_run_s(duration_s) * rate_per_s);
  if (within_reach < requests_required(0.99, 0)) return 0;
  return std::min(requests_required(0.99, 1), within_reach);
}

}  // namespace hpinfer::load

// The rate at which a Server run is valid half the time, estimated from runs that each tell of it with noise.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace hpinfer::load {

/// What one Server run showed.
struct RateEvidence {
  double rate_per_s = 0;
  bool passed = false;
  std::int64_t requests = 0;
  /// The bound over the latency that must meet it: over 1 with room to spare. Empty without answers.
  std::optional<double> headroom;
  double backlog_growth = 0;  ///< seconds of latency gained per second, where that failed the run
  bool all_late = false;      ///< even its fastest request, so no lower rate can pass
  bool wrong_answers = false;
};

/// A probability distribution over the limit, updated by Bayes' rule. Its tails are heavy, so that one run
/// with a hiccup does not outweigh the others.
class LimitEstimate {
 public:
  /// Starts from a guess that is off by about `spread`, as a share.
  LimitEstimate(double capacity_per_s, double guess_per_s, double spread);

  void add(const RateEvidence& run);

  /// The rate that the limit is under with this probability.
  [[nodiscard]] double quantile_per_s(double probability) const;
  [[nodiscard]] double median_per_s() const { return quantile_per_s(0.5); }
  /// Half the interquartile range, as a share.
  [[nodiscard]] double spread() const;

 private:
  [[nodiscard]] double log_rate(std::size_t cell) const;
  [[nodiscard]] std::optional<double> implied_limit_per_s(const RateEvidence& run) const;

  double capacity_per_s_;
  std::vector<double> weights_;  ///< on an even grid of the rate's logarithm
};

/// By how much chance moves the highest rate at which a run of so many requests passes, as a share.
double chance_spread(std::int64_t requests);

}  // namespace hpinfer::load

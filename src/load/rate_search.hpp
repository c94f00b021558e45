// The search for the Server rate that is valid half the time: short trials, then full runs.
#pragma once

#include <cstdint>
#include <functional>

#include "load/limit_estimate.hpp"
#include "records/result.hpp"

namespace hpinfer::load {

inline constexpr int most_short_trials = 8;
inline constexpr int most_full_runs = 4;
/// Of the capacity, for the first trial.
inline constexpr double first_trial_share = 0.8;

/// One run that the search asks for.
struct RateTrial {
  enum class Kind : std::uint8_t {
    short_trial,
    full,    ///< stretched, if it needs that to be valid
    futile,  ///< a full run that cannot be valid, so that the result shows why
  };
  Kind kind = Kind::short_trial;
  double rate_per_s = 0;
};

struct SearchSetup {
  double capacity_per_s = 0;  ///< from a short Offline run; the limit may be above it
  double duration_s = 0;
  std::int64_t min_requests = 0;
};

/// Calls `run` for each trial. The test's result is the full run at the bracket's valid rate or, if there
/// is none, the last one.
records::RateBracket search_rate(const SearchSetup& setup,
                                 const std::function<RateEvidence(const RateTrial&)>& run);

/// The length of a trial for a test of `duration_s`; at most that.
double short_trial_duration_s(double duration_s, double rate_per_s);

/// The requests that a run at a rate of hpinfer's choosing goes on for, so that early stopping can pass.
std::int64_t stretched_requests(double duration_s, double rate_per_s);

/// How far `stretched_requests` can take a run.
double longest_full_run_s(double duration_s);

}  // namespace hpinfer::load

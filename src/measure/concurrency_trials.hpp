// `concurrency auto`: short Offline runs with ever more requests in flight.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "records/settings.hpp"

namespace hpinfer::measure {

/// Of 1, 4, 16 and so on to 1,024 requests in flight to each server.
inline constexpr int most_concurrency_trials = 6;

inline double concurrency_trial_s(const TestSettings& settings) {
  return std::min(settings.duration_s, std::clamp(settings.duration_s / 10, 0.5, 5.0));
}

inline bool tunes_concurrency(const TestSettings& settings) {
  const bool needs_capacity = settings.scenario == Scenario::server && !settings.rate_per_s;
  return settings.protocol && !settings.concurrency &&
         (settings.scenario == Scenario::offline || needs_capacity);
}

/// Goes on while that gains a tenth, below `limit`. `rate_at` gives 0 where requests failed.
inline int choose_concurrency(int servers, std::int64_t limit, const std::function<double(int)>& rate_at) {
  int best = servers;
  double best_per_s = 0;
  for (int trial = 0, tried = servers; trial < most_concurrency_trials && tried < limit;
       ++trial, tried *= 4) {
    const double rate_per_s = rate_at(tried);
    if (rate_per_s > 1.03 * best_per_s) best = tried;
    if (rate_per_s <= 1.1 * best_per_s) break;
    best_per_s = rate_per_s;
  }
  return best;
}

}  // namespace hpinfer::measure

// How large a server's batches are, and when it starts one.
#pragma once

#include <vector>

#include "engine/engine.hpp"

namespace hpinfer::serving {

/// The measured time of a batch by its size.
struct ServiceCurve {
  struct Point {
    int batch = 0;
    double seconds = 0;
  };
  std::vector<Point> points;  ///< ascending, from a batch of 1

  /// Straight between the points; in proportion beyond the last.
  [[nodiscard]] double seconds(int batch) const;

  /// The largest measured batch that takes no more than `limit_s`, or hardly longer than a batch of 1.
  [[nodiscard]] int largest_within(double limit_s) const;

  /// The smallest batch up to `largest` whose throughput is within 2% of the best.
  [[nodiscard]] int most_productive(int largest) const;
};

/// The longest that a batch may take under a latency bound. A request can wait for one batch and then runs
/// in its own; the rest of the bound is left for travel and for bursts.
constexpr double batch_limit_s(double bound_ms) { return 0.43e-3 * bound_ms; }

/// Work is never held back from an idle device. Behind a running batch, the next one is started when it is
/// full, or else at the last moment, so that it gathers all it can and the device does not pause.
constexpr bool should_start_batch(int queued, int largest, int in_flight, double running_left_s,
                                  double lead_s) {
  if (queued == 0 || in_flight >= engine::Engine::slots) return false;
  return in_flight == 0 || queued >= largest || running_left_s <= lead_s;
}

}  // namespace hpinfer::serving

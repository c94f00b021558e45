// Whether a rate stayed the same throughout a window.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace hpinfer::load {

/// The work that was done in each of a window's equal parts. Adding them over ranks pools them.
using WorkByPart = std::array<double, 16>;

/// Counts work by its time, in fixed memory, however long the window turns out to be.
class WorkTimeline {
 public:
  /// Times count from the window's start.
  void add(std::int64_t time_ns);
  [[nodiscard]] WorkByPart by_part(std::int64_t window_ns) const;

 private:
  std::array<std::int64_t, 1024> slices_{};
  std::int64_t slice_ns_ = 1000;
};

struct Drift {
  double share = 0;  ///< the second half's rate less the first half's, over the mean
  double limit = 0;  ///< what a steady system may show, given how its parts scatter
};

/// Empty if there was no work. `random_requests` is their count where they come at random times, and else 0.
std::optional<Drift> drift_of(const WorkByPart& work, std::int64_t random_requests);

}  // namespace hpinfer::load

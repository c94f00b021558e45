#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace hpinfer::probes {

/// The times of an operation's repeats, in bounded memory: as they grow many, neighbours are averaged.
class Timings {
 public:
  void add(double seconds);

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// These two need a time or more.
  [[nodiscard]] double median_s() const;
  [[nodiscard]] double mean_s() const { return total_s_ / static_cast<double>(count_); }
  /// The rate in the last third of the time over that in the first, less 1. None with very few times.
  [[nodiscard]] std::optional<double> drift() const;

 private:
  std::vector<double> blocks_s_;  ///< each the sum of `block_size_` times
  std::int64_t block_size_ = 1;
  double open_block_s_ = 0;
  std::int64_t count_ = 0;
  double total_s_ = 0;
};

/// How many results were verified, and how many of them were wrong.
struct CheckCounts {
  std::int64_t checked = 0;
  std::int64_t wrong = 0;

  void add(bool right) {
    ++checked;
    if (!right) ++wrong;
  }
};

}  // namespace hpinfer::probes

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "records/result.hpp"

struct hdr_histogram;

namespace hpinfer::load {

/// Latencies to three significant digits in fixed memory, with the exact mean and extremes.
class Histogram {
 public:
  /// What the bins do not hold exactly.
  struct Moments {
    double sum_ns = 0;
    double min_ns = 0;
    double max_ns = 0;
  };

  Histogram();
  /// From `counts` and `moments` that were pooled over ranks.
  Histogram(std::span<const std::int64_t> counts, const Moments& moments);

  void record(std::int64_t latency_ns);

  [[nodiscard]] std::int64_t count() const;
  /// Every histogram has the same bins, so adding these pools them.
  [[nodiscard]] std::span<const std::int64_t> counts() const;
  [[nodiscard]] const Moments& moments() const { return moments_; }

  /// The latency at 0-based `place` in ascending order, rounded up by at most 0.1%.
  [[nodiscard]] double sorted_ms(std::int64_t place) const;
  /// `sorted_ms` at floor(count * share), without interpolation.
  [[nodiscard]] double percentile_ms(double share) const;
  [[nodiscard]] std::optional<LatencySummary> summary() const;
  /// The bins that are not empty, with `merged` neighbours joined into one.
  [[nodiscard]] std::vector<records::HistogramBin> bins(int rank, int merged) const;

 private:
  std::unique_ptr<hdr_histogram, void (*)(hdr_histogram*)> bins_;
  Moments moments_;
};

}  // namespace hpinfer::load

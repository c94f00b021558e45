#pragma once

#include <array>
#include <optional>
#include <span>

#include "records/result.hpp"

namespace hpinfer::load {

/// A least-squares line, kept as sums so that adding them over ranks pools the points.
struct Trend {
  std::array<double, 5> sums{};  ///< of 1, x, y, x * x and x * y

  void add(double x, double y) {
    const std::array terms{1.0, x, y, x * x, x * y};
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += terms[index];
  }

  /// Empty unless the points spread along x.
  [[nodiscard]] std::optional<double> slope() const;
};

/// The figures of two or more values that cannot be negative; the caller names them.
records::RepeatSummary summarise(std::span<const double> values);

}  // namespace hpinfer::load

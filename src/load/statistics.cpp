#include "load/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace hpinfer::load {

std::optional<double> Trend::slope() const {
  const auto [count, x, y, xx, xy] = sums;
  const double spread = count * xx - x * x;
  if (count < 2 || spread <= 0) return std::nullopt;
  return (count * xy - x * y) / spread;
}

records::RepeatSummary summarise(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double deviation = std::sqrt(squares / (count - 1));
  const double margin = quantile(boost::math::students_t(count - 1), 0.975) * deviation / std::sqrt(count);
  return {.runs = static_cast<int>(values.size()),
          .mean = mean,
          .deviation = deviation,
          .lowest = std::ranges::min(values),
          .highest = std::ranges::max(values),
          .ci95_low = std::max(mean - margin, 0.0),
          .ci95_high = mean + margin};
}

}  // namespace hpinfer::load

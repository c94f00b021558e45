#include "telemetry/series.hpp"

namespace hpinfer::telemetry {
namespace {

using records::SeriesPoint;

double start_of(const std::vector<SeriesPoint>& points, std::size_t index) {
  return index == 0 ? 0 : points[index - 1].time_s;
}

/// `early` runs from `start_s`, and `late` follows it.
SeriesPoint joined(double start_s, const SeriesPoint& early, const SeriesPoint& late) {
  const double span_s = late.time_s - start_s;
  const double weight = span_s > 0 ? (late.time_s - early.time_s) / span_s : 0;
  SeriesPoint both = late;
  for (const auto member : {&SeriesPoint::samples_per_s, &SeriesPoint::utilisation})
    both.*member = early.*member + weight * (late.*member - early.*member);
  for (const auto member : {&SeriesPoint::power_w, &SeriesPoint::core_clock_mhz,
                            &SeriesPoint::memory_clock_mhz, &SeriesPoint::temperature_c}) {
    const auto& before = early.*member;
    if (before) both.*member = *before + weight * ((late.*member).value_or(*before) - *before);
  }
  if (early.throttle_reasons) {
    both.throttle_reasons = static_cast<std::uint64_t>(*early.throttle_reasons) |
                            static_cast<std::uint64_t>(late.throttle_reasons.value_or(0));
  }
  return both;
}

void join_last_two(std::vector<SeriesPoint>& points) {
  const auto early = points.size() - 2;
  points[early] = joined(start_of(points, early), points[early], points.back());
  points.pop_back();
}

std::vector<SeriesPoint> halved(const std::vector<SeriesPoint>& points) {
  std::vector<SeriesPoint> pairs;
  for (std::size_t early = 0; early < points.size(); early += 2)
    pairs.push_back(joined(start_of(points, early), points[early], points[early + 1]));
  return pairs;
}

}  // namespace

void Series::add(const SeriesPoint& point) {
  if (in_last_ < stride_) {
    points_.push_back(point);
    join_last_two(points_);
    ++in_last_;
    return;
  }
  if (points_.size() == capacity) {
    points_ = halved(points_);
    stride_ *= 2;
  }
  points_.push_back(point);
  in_last_ = 1;
}

std::vector<SeriesPoint> Series::points() const {
  auto points = points_;
  const auto length_s = [&](std::size_t index) { return points[index].time_s - start_of(points, index); };
  if (points.size() >= 2 && length_s(points.size() - 1) < length_s(points.size() - 2) / 2)
    join_last_two(points);
  return points;
}

std::vector<SeriesPoint> thinned(std::vector<SeriesPoint> points, std::size_t most) {
  while (points.size() > most) {
    if (points.size() % 2 == 1) join_last_two(points);
    points = halved(points);
  }
  return points;
}

}  // namespace hpinfer::telemetry

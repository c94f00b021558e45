#include "load/drift.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace hpinfer::load {

void WorkTimeline::add(std::int64_t time_ns) {
  for (; time_ns >= slice_ns_ * std::ssize(slices_); slice_ns_ *= 2) {
    for (std::size_t slice = 0; slice < slices_.size(); ++slice)
      slices_.at(slice) = 2 * slice < slices_.size() ? slices_.at(2 * slice) + slices_.at(2 * slice + 1) : 0;
  }
  ++slices_.at(std::max<std::int64_t>(time_ns, 0) / slice_ns_);
}

WorkByPart WorkTimeline::by_part(std::int64_t window_ns) const {
  WorkByPart work{};
  for (std::int64_t slice = 0; slice < std::ssize(slices_); ++slice) {
    const std::int64_t middle_ns = slice * slice_ns_ + slice_ns_ / 2;
    const std::int64_t part = middle_ns * std::ssize(work) / std::max<std::int64_t>(window_ns, 1);
    work.at(std::min(part, std::ssize(work) - 1)) += static_cast<double>(slices_.at(slice));
  }
  return work;
}

std::optional<Drift> drift_of(const WorkByPart& work, std::int64_t random_requests) {
  constexpr double tolerated_share = 0.1;
  // Of two normal values, the median distance in standard deviations.
  constexpr double median_distance = 0.954;
  const std::size_t half = work.size() / 2;
  const double all = std::reduce(work.begin(), work.end());
  if (all <= 0) return std::nullopt;
  const double second_half = std::reduce(work.begin() + half, work.end());

  // The steps between neighbours show the scatter, and their median ignores a stall or a change of pace.
  std::vector<double> steps;
  for (std::size_t part = 1; part < work.size(); ++part)
    steps.push_back(std::abs(work.at(part) - work.at(part - 1)));
  std::ranges::sort(steps);
  const double part_deviation = steps[steps.size() / 2] / median_distance;
  double error = 2 * std::sqrt(work.size()) * part_deviation / all;
  if (random_requests > 0) error = std::max(error, 2 / std::sqrt(random_requests));
  return Drift{2 * (2 * second_half - all) / all, tolerated_share + 3 * error};
}

}  // namespace hpinfer::load

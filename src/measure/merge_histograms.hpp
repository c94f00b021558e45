#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collectives/mpi/communicator.hpp"
#include "load/histogram.hpp"

namespace hpinfer::measure {

/// Collective.
inline load::Histogram merge_histograms(const collectives::Communicator& world, const load::Histogram& own) {
  std::vector<std::int64_t> counts(own.counts().begin(), own.counts().end());
  world.sum(counts);
  double sum_ns = own.moments().sum_ns;
  world.sum(std::span(&sum_ns, 1));
  return {counts, {sum_ns, world.min(own.moments().min_ns), world.max(own.moments().max_ns)}};
}

}  // namespace hpinfer::measure

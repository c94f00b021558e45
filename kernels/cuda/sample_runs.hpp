// One problem as several runs of plans for fewer samples.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// The last run may overlap the one before it, which does no harm since no op writes what it reads.
struct SampleRun {
  int first = 0;
  int samples = 0;

  bool operator==(const SampleRun&) const = default;
};

/// As few runs as `most` samples in each allow, all of one size. There are none if `most` is 0.
std::vector<SampleRun> equal_runs(int samples, int most);

/// Runs whose sizes are powers of two from `least`, which is one, up to `most`. So all buckets together need
/// few sizes. There are none if not even the least fits.
std::vector<SampleRun> runs_in_powers_of_two(int samples, int least, int most);

/// Lists the plans for a problem.
using PlansFor = std::function<Candidates(const ConvProblem&)>;

/// The n-th candidate takes the n-th plan for each run. A sample's output has `output_bytes`.
Candidates in_runs(const ConvProblem& problem, std::size_t output_bytes, const std::vector<SampleRun>& runs,
                   const PlansFor& plans_for);

}  // namespace hpinfer::kernels::cuda

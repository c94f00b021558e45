// The figures of a language model's steps, from what all ranks counted.
#pragma once

#include <span>
#include <vector>

#include "measure/timing_window.hpp"

namespace hpinfer::measure {

struct RankStepCounts {
  serving::StepCounts steps;
  std::vector<int> replica;  ///< the ranks of `steps.faults`
};

RankStepCounts step_counts_of(const RankOutcome& outcome);

/// `test` has its ranks, of which some serve, and its `tokens`.
void add_step_figures(TestResult& test, std::span<const RankStepCounts> ranks);

}  // namespace hpinfer::measure

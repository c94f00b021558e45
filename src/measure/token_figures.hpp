// The figures of a language model's tokens, from what all clients received.
#pragma once

#include "measure/timing_window.hpp"

namespace hpinfer::measure {

/// Collective. On rank 0, `test` has its ranks and its duration.
void add_token_figures(const ranks::Team& team, const RankOutcome& outcome, TestResult& test);

}  // namespace hpinfer::measure

// The figures of a closed loop: its filling, its pauses and its drift.
#pragma once

#include "measure/timing_window.hpp"

namespace hpinfer::measure {

/// Collective. Also sets the duration, which is the mean of the clients' windows.
void add_user_figures(const collectives::Communicator& world, const load::Demand& demand,
                      const RankOutcome& outcome, TestResult& test);

}  // namespace hpinfer::measure

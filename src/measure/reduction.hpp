// Turns what each rank saw of a run into the figures of the whole system. All of it is collective, and only
// rank 0's result is filled in.
#pragma once

#include "measure/timing_window.hpp"
#include "serving/http/counts.hpp"

namespace hpinfer::measure {

/// Not yet judged. `cell_group` holds the members of this rank's cell.
TestResult reduce_over_ranks(const ranks::Team& team, const collectives::Communicator& cell_group,
                             const load::Demand& demand, const RankOutcome& outcome);

/// Adds what the ranks saw of outside servers to a reduced run.
void reduce_http_counts(const ranks::Team& team, std::span<const std::string> urls,
                        const serving::http::ClientCounts& own, bool checked, TestResult& test);

}  // namespace hpinfer::measure

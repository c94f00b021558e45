#pragma once

#include <span>
#include <vector>

#include "probes/probes.hpp"
#include "records/result.hpp"

namespace hpinfer::probes {

/// Fills in the rows, notes, validity and reasons of `result` from what each rank measured. A probe is
/// invalid if any data was wrong, or if identical devices gave different bits.
void reduce_and_judge(std::vector<Measurements> by_rank, std::span<const RankInfo> ranks,
                      ProbeResult& result);

/// A suspension spoils the times of a run, but is no excuse for what was wrong in it.
void carry_wrong_data(const ProbeResult& dropped, ProbeResult& result);

}  // namespace hpinfer::probes

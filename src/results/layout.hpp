// How a result's members become attributes, datasets and groups: see docs/reference/results.md.
#pragma once

#include "records/result.hpp"
#include "results/hdf5.hpp"

namespace hpinfer::results {

void write_result(const Group& root, const JobResult& result);

/// A member that the file lacks keeps its default.
JobResult read_result(const Group& root);

}  // namespace hpinfer::results

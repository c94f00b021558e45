// How a result's members become attributes, datasets and groups: see docs/reference/results.md.
#pragma once

#include "records/result.hpp"
#include "results/hdf5.hpp"
#include "results/whole_file.hpp"

namespace hpinfer::results {

/// Adds the runs that `root` lacks. Those that it has must be the first of `result`.
void write_new_runs(const Group& root, const JobResult& result, const Heartbeat& heartbeat);
/// Replaces all but the runs.
void write_job(const Group& root, const JobResult& result);

/// A member that the file lacks keeps its default.
JobResult read_result(const Group& root, const Heartbeat& heartbeat);

}  // namespace hpinfer::results

// Going on with a job from its result file.
#pragma once

#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::job {

/// Throws InputError unless `now`, a job without runs, has the plan and the system of `saved`.
void check_resumable(const JobResult& saved, const JobResult& now, const std::string& path);

/// By place in the plan.
std::vector<int> finished_runs(const JobResult& job);

}  // namespace hpinfer::job

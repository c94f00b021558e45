// Going on with a job from its result file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::job {

/// Throws InputError unless `now`, a job without runs, has the plan, inputs, terms and system of `saved`.
void check_resumable(const JobResult& saved, const JobResult& now, const std::string& path);

/// A note, if the libraries are steered otherwise. That may be just what lets the job go on.
std::optional<std::string> changed_environment(const JobResult& saved, const JobResult& now);

/// By place in the plan.
std::vector<int> finished_runs(const JobResult& job);

}  // namespace hpinfer::job

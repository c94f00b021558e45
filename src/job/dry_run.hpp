#pragma once

#include <string>
#include <vector>

#include "preflight/preflight.hpp"
#include "records/result.hpp"

namespace hpinfer::job {

/// The tests that would run, with their layouts, and the memory and the time that they would take.
std::string describe_plan(const JobResult& job, const std::vector<preflight::ReadyTest>& tests,
                          const std::optional<preflight::JobShape>& imagined);

}  // namespace hpinfer::job

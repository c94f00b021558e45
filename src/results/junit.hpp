#pragma once

#include <string>

#include "records/result.hpp"

namespace hpinfer::results {

/// JUnit XML: a suite for the runs and, with acceptance, one for each node's checks.
std::string to_junit(const JobResult& result);

}  // namespace hpinfer::results

#pragma once

#include <string>

#include "records/result.hpp"

namespace hpinfer::results {

enum class ReportLength : std::uint8_t { full, brief };

/// The text report, ending in a newline. Its length does not grow with the number of ranks.
std::string report(const JobResult& result, ReportLength length = ReportLength::full);

/// The settings that bear on a test, on one line and as a deck spells them: "model=resnet50 scenario=...".
std::string describe(const TestSettings& settings);

}  // namespace hpinfer::results

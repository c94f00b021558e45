// Whether a closed loop was steady, and where a curve of such loops ends.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// Sets `steady`, and where it is not, adds the reason with the duration that would cure it.
void judge_steadiness(TestResult& test);

/// Whether a judged run has no fault but a rate that changed within its window.
bool only_drifted(const TestResult& test);

/// Why no more users should be tried, if there is a reason. The curve's points are the runs from the test
/// `curve_start` on, and before the test `next`.
std::optional<std::string> why_curve_ends(std::span<const TestResult> runs, int curve_start, int next);

}  // namespace hpinfer::verdict

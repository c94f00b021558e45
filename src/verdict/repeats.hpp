#pragma once

#include <span>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::verdict {

/// Samples and tokens per second, p99 and joules per sample of each test that has two valid runs or more.
std::vector<records::RepeatSummary> summarise_repeats(std::span<const TestResult> runs);

}  // namespace hpinfer::verdict

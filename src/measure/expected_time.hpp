// How long tests will take, short of loading and of draining the last batches.
#pragma once

#include <cstdint>
#include <span>

#include "preflight/ready_test.hpp"

namespace hpinfer::measure {

struct TimeRange {
  double least_s = 0;
  double most_s = 0;
};

/// Of one run.
TimeRange expected_time(const TestSettings& settings);
/// Of all runs that are not finished.
TimeRange expected_time(std::span<const preflight::ReadyTest> tests);

/// The time to ask a scheduler for: the most that the tests can take, and an allowance for all the rest.
std::int64_t job_minutes(std::span<const preflight::ReadyTest> tests);

}  // namespace hpinfer::measure

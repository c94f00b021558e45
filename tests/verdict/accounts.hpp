// What the tests of both accounts of the network share.
#pragma once

#include <gmock/gmock.h>

#include <array>
#include <string>
#include <vector>

#include "verdict/limit.hpp"
#include "verdict/traffic_account.hpp"

namespace hpinfer::verdict {

using records::TrafficRow;
using testing::HasSubstr;

inline constexpr double ms = 1e-3;
/// 1000 bytes take a millisecond on the wire.
inline constexpr LinkModel link{.latency_s = 0.5 * ms, .bytes_per_s = 1e6};

/// Compute, waiting, latency and wire time.
inline void expect_parts(const TrafficRow& row, const std::vector<double>& expected_ms) {
  EXPECT_THAT((std::vector{row.compute_ms, row.waiting_ms, row.latency_ms, row.wire_ms}),
              testing::Pointwise(testing::DoubleNear(1e-9), expected_ms))
      << "rank " << row.rank;
}

inline std::string limit_of(TestResult test) {
  const auto hosts = std::to_array<std::string>({"a", "b", "c", "d", "e"});
  if (!test.stages) test.stages.emplace();
  name_limit(test, hosts);
  return test.limited_by + ": " + test.limit_sentence;
}

}  // namespace hpinfer::verdict

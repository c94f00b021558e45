// Sweeps whose values depend on the job: all layouts that fit, and the users of a curve.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "preflight/steps.hpp"

namespace hpinfer::preflight {

/// What makes a test of the final plan from one as it was written.
struct SweptValues {
  int written = 0;  ///< that one's place
  std::optional<int> tensor_parallel;
  std::optional<int> expert_parallel;
  std::optional<int> pipeline_parallel;
  std::optional<int> concurrency;
  std::optional<int> curve_start;

  [[nodiscard]] plan::Test applied_to(plan::Test test) const;
};

bool has_open_sweep(const plan::Test& test);

/// For every test, in order. `check` makes ready a test that the job's own ranks serve. Throws InputError.
std::vector<SweptValues> settle_open_sweeps(const Site& where, std::span<const plan::Test> tests,
                                            const std::function<RankTest(const plan::Test&)>& check);

}  // namespace hpinfer::preflight

// Rspan, the score of a mixture of experts that spans nodes: docs/reference/rules.md.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "records/result.hpp"
#include "verdict/score_candidate.hpp"

namespace hpinfer::verdict {

struct Rspan {
  std::optional<double> tflop_per_s;  ///< empty if the test is INVALID
  League league;
  records::SpanScore details;
};

/// Empty for a job without a Server test of either class's model.
std::optional<Rspan> rspan_of(const JobResult& job);

/// For a planned test that is as long as Rspan's rules ask: why its layout cannot be official, if it cannot.
/// `nodes` is the node of each rank.
std::optional<std::string> foresee_unofficial_layout(const TestSettings& settings,
                                                     std::span<const int> nodes);

}  // namespace hpinfer::verdict

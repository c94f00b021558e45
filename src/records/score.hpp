// The scores of docs/reference/rules.md. Part of the result format: see result.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "records/settings.hpp"

namespace hpinfer::records {

/// The size of the scored models. Scores of different classes are never ranked together.
enum class ScoreClass : std::uint8_t { full, small };

constexpr auto spellings(ScoreClass /*tag*/) { return words("full", "small"); }

/// One of the three models. A figure is the mean over the runs of one test, which `*_test_index` names.
struct ScorePart {
  std::string model;
  std::optional<int> server_test_index;
  std::optional<double> server_tflop_per_s;
  std::string server_limited_by;
  std::optional<double> server_gflop_per_j;
  std::optional<int> local_test_index;
  std::optional<double> local_tflop_per_s;
  std::string local_limited_by;
};

/// All of Rspan but the figure itself. It is judged apart from Rserve, and may have another class or width.
struct SpanScore {
  std::string model;
  ScoreClass class_ = ScoreClass::full;  // NOLINT(readability-identifier-naming): "class" in the format
  int precision_bits = 16;
  int test_index = 0;
  bool official = false;
  std::vector<std::string> unofficial_reasons;
  int tensor_parallel = 1;
  int expert_parallel = 1;
  int pipeline_parallel = 1;
  std::optional<int> expert_group_nodes;  ///< the fewest nodes that any expert group spans
  bool spans_nodes = false;
  std::optional<double> tokens_per_s;  ///< output tokens
  std::optional<double> tokens_per_kwh;
  std::string energy_scope;
  std::string limited_by;
};

/// Without Rserve and Rlocal it has no `parts`, and its class and width are those of Rspan.
struct Score {
  int precision_bits = 16;  ///< scores of different widths are never ranked together
  bool single_node = false;
  std::optional<double> rserve_tflop_per_s;
  std::optional<double> rlocal_tflop_per_s;
  std::optional<double> rgemm_tflop_per_s;
  std::optional<double> efficiency_gflop_per_j;
  std::string efficiency_scope;
  std::vector<ScorePart> parts;
  ScoreClass class_ = ScoreClass::full;  // NOLINT(readability-identifier-naming): "class" in the format
  std::optional<double> rspan_tflop_per_s;
  std::optional<SpanScore> span;
};

}  // namespace hpinfer::records

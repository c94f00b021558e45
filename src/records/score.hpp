// The overall score of docs/reference/rules.md. Part of the result format: see result.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "records/settings.hpp"

namespace hpinfer::records {

/// The size of the three models. Scores of different classes are never ranked together.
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
};

}  // namespace hpinfer::records

// What each rank of a replica reports of a step, and how its first rank makes one result of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/step.hpp"
#include "models/layout.hpp"

namespace hpinfer::serving {

/// As `engine::StepResult`, but for its own memory.
struct ShardReport {
  std::vector<kernels::Choice> choices;
  std::vector<std::uint64_t> checksums;
  /// For each part that wants them: this shard's share of the logits that the output check reads.
  std::vector<std::vector<float>> logits;
  std::vector<std::vector<std::int16_t>> picks;
  std::vector<std::uint64_t> entering_checksums;
  std::vector<std::uint64_t> leaving_checksums;
  std::int64_t wrong_receipts = 0;
  double step_s = 0;
  double read_bytes = 0;  ///< of weights and cache, were it a decode step
};

struct Faults {
  std::int64_t wrong_receipts = 0;
  std::int64_t wrong_handovers = 0;
};

/// All reports of one step, as one.
struct MergedReport {
  std::vector<std::int32_t> tokens;
  std::vector<std::uint64_t> checksums;  ///< spoilt where the ranks read different tokens
  std::vector<std::vector<float>> logits;
  std::vector<std::vector<std::int16_t>> picks;  ///< for each part that wants them: [rows][layers][top_k]
  std::vector<Faults> faults;                    ///< by report
  double step_s = 0;                             ///< of the first rank
  double read_bytes = 0;                         ///< of the mean rank
};

/// `reports` are by `ParallelLayout::place_in_replica`.
MergedReport merge(const engine::Step& step, const models::ParallelLayout& layout,
                   std::span<const ShardReport> reports);

}  // namespace hpinfer::serving

// One step of a language model: what goes in, and what comes out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ops.hpp"

namespace hpinfer::engine {

struct DecoderLimits {
  int sequences = 1;        ///< slots
  int step_rows = 1;        ///< tokens in one step; no fewer than `step_sequences`
  int pages = 1;            ///< of kernels::page_tokens each, counted from 0
  int steps_in_flight = 1;  ///< in a pipeline, one for each stage

  [[nodiscard]] int step_sequences() const { return (sequences + steps_in_flight - 1) / steps_in_flight; }
  /// For a model whose prompts have up to `longest_prompt` tokens.
  [[nodiscard]] kernels::Shape largest_step(int longest_prompt) const {
    const auto rows =
        static_cast<int>(std::min<std::int64_t>(step_rows, std::int64_t{step_sequences()} * longest_prompt));
    return {step_sequences(), rows, std::min(rows, longest_prompt)};
  }
};

/// All ranks of a replica get the same steps.
struct Step {
  /// Gives a slot the pages of its new sequence, which are enough for all of its tokens.
  struct Admission {
    int slot = 0;
    std::vector<std::int32_t> pages;
    std::uint64_t sample_key = 0;
  };
  struct Part {
    int slot = 0;
    int past = 0;  ///< tokens already in the cache
    int rows = 0;
    bool wants_logits = false;
    bool wants_picks = false;
  };

  std::vector<Admission> admissions;
  std::vector<Part> parts;           ///< those of one row first
  std::vector<std::int32_t> tokens;  ///< the parts' rows, end to end
  bool timed = false;                ///< time each exchange, which costs a little
  /// Replicas that share experts exchange equal parts, so each pads its step to the largest. Only with this
  /// may a step have no parts.
  kernels::Shape padded_to;

  /// Of the parts alone.
  [[nodiscard]] kernels::Shape shape() const {
    kernels::Shape own{.samples = static_cast<int>(parts.size())};
    for (const Part& part : parts) {
      own.rows += part.rows;
      own.longest = std::max(own.longest, part.rows);
    }
    return own;
  }
};

/// In host memory, and good until the next `submit`.
struct StepResult {
  /// For each part, on the last stage: this shard's best token after the part's last row, chosen on the
  /// device.
  std::span<const kernels::Choice> choices;
  /// For each part: the checksum terms of its tokens, at their places in the sequence.
  std::span<const std::uint64_t> checksums;
  /// For each part that wants them, in order, on the last stage: the logits of this shard's tokens.
  std::vector<std::span<const float>> logits;
  int first_token = 0;  ///< of this shard
  /// Likewise, on every stage: [rows][this stage's layers][top_k].
  std::vector<std::span<const std::int16_t>> picks;
  std::span<const kernels::ExpertTally> tallies;  ///< by layer
  // For each part, in a pipeline: see `models::Graph`.
  std::span<const std::uint64_t> entering_checksums;
  std::span<const std::uint64_t> leaving_checksums;
  int bucket_rows = 0;
  double step_s = 0;      ///< the whole step on the device, exchanges included
  double handover_s = 0;  ///< of that, receiving from one stage and sending to the next, with the waits
  std::vector<double> exchange_s;  ///< in a timed step: each, from this rank's entering to its leaving
};

}  // namespace hpinfer::engine

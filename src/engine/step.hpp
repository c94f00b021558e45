// One step of a language model: what goes in, and what comes out.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ops.hpp"

namespace hpinfer::engine {

struct DecoderLimits {
  int sequences = 1;  ///< slots
  int step_rows = 1;  ///< tokens in one step; no fewer than `sequences`
  int pages = 1;      ///< of kernels::page_tokens each, counted from 0
};

/// All shards of a model get the same steps.
struct Step {
  /// Gives a slot the pages of its new sequence, which are enough for all of its tokens.
  struct Admission {
    int slot = 0;
    std::vector<std::int32_t> pages;
  };
  struct Part {
    int slot = 0;
    int past = 0;  ///< tokens already in the cache
    int rows = 0;
    bool wants_logits = false;
  };

  std::vector<Admission> admissions;
  std::vector<Part> parts;           ///< those of one row first
  std::vector<std::int32_t> tokens;  ///< the parts' rows, end to end
  bool timed = false;                ///< time each all-reduce, which costs a little
};

/// In host memory, and good until the next `submit`.
struct StepResult {
  /// For each part: this shard's best token after the part's last row, chosen on the device.
  std::span<const kernels::Choice> choices;
  /// For each part: the checksum terms of its tokens, at their places in the sequence.
  std::span<const std::uint64_t> checksums;
  /// For each part that wants them, in order: the logits of this shard's tokens.
  std::vector<std::span<const float>> logits;
  int first_token = 0;               ///< of this shard
  double compute_s = 0;              ///< the whole step on the device, all-reduces included
  std::vector<double> all_reduce_s;  ///< in a timed step: each, from this shard's entering to its leaving
  std::size_t all_reduce_bytes = 0;  ///< the size of the tensor that each of them sums
};

}  // namespace hpinfer::engine

// Over how many ranks a language model is split, and how large its KV cache then is.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "engine/decoder_engine.hpp"

namespace hpinfer::preflight {

struct SplitRequest {
  const models::Model& model;
  models::Precision precision;
  bool on_gpu;
  std::size_t free_bytes;            ///< on each rank
  std::optional<int> serving_ranks;  ///< empty where the job's size is not known yet
  std::optional<int> shards;         ///< empty: the fewest that hold the weights and 32 typical requests
  int sequences;
};

struct Split {
  int shards = 1;
  engine::DecoderLimits limits;
  std::size_t bytes = 0;  ///< on each rank
  std::string problem;    ///< why it cannot run, with the sizes that could; else empty
  bool lacks_memory = false;
};

/// Enough rows for a step to run at the speed of a large matrix product.
constexpr int step_rows(bool on_gpu) { return on_gpu ? 2048 : 256; }

Split split_model(const SplitRequest& request);

}  // namespace hpinfer::preflight

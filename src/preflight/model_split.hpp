// Over which ranks a language model is split, and how large its KV cache then is.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/decoder_engine.hpp"

namespace hpinfer::preflight {

struct SplitRequest {
  const models::Model& model;
  /// Its layout and batch count. What it leaves out of the layout is the least that holds the weights and 32
  /// typical requests.
  const TestSettings& settings;
  models::Precision precision;
  bool on_gpu;
  std::size_t free_bytes;  ///< on each rank
  /// The ranks that serve, by node; empty where the job's size is not known yet.
  std::vector<int> node_ranks;
};

struct Split {
  models::ParallelLayout layout;
  engine::DecoderLimits limits;
  std::size_t bytes = 0;  ///< on each rank
  std::string problem;    ///< why it cannot run, with the layouts that could; else empty
  std::string_view blamed_key = "model";
  bool lacks_memory = false;
};

/// Enough rows for a step to run at the speed of a large matrix product.
constexpr int step_rows(bool on_gpu) { return on_gpu ? 2048 : 256; }

Split split_model(const SplitRequest& request);

/// Those that suit the request and hold the longest request, with up to `most_ranks` for a copy; the smallest
/// first.
std::vector<models::ParallelLayout> fitting_layouts(const SplitRequest& request, int most_ranks);

/// How many a cache of `pages` holds at once.
inline int typical_requests_in(const models::Decoder& decoder, int pages) {
  return std::max(pages / models::pages_for(decoder.typical_request_tokens()), 1);
}

}  // namespace hpinfer::preflight

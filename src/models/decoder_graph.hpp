// The one definition of a decoder-only transformer.
#pragma once

#include "models/decoder.hpp"
#include "models/decoder_config.hpp"
#include "models/graph.hpp"
#include "models/weight_source.hpp"

namespace hpinfer::models {

/// Shards divide the vocabulary in blocks of this many tokens, which keeps the rows of logits aligned.
inline constexpr int vocabulary_block = 16;

/// What a graph must have room for.
struct DecoderRoom {
  int typical_prompt = 1;
  int longest_prompt = 1;
  int pages_per_sample = 1;
  int cache_pages = 1;
};

/// From int32 tokens to the logits and the best token of each sample's last row, or one stage of that way. It
/// asks `source` for whole tensors, and its ops view this rank's part of them.
Graph decoder_graph(const DecoderConfig& config, records::Routing routing, const ParallelLayout& layout,
                    const DecoderRoom& room, WeightSource& source);

}  // namespace hpinfer::models

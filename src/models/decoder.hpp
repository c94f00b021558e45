// A language model: its requests, their cost, and what splitting it takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/device.hpp"
#include "kernels/ops.hpp"
#include "load/scenario.hpp"
#include "models/precision.hpp"

namespace hpinfer::models {

constexpr int pages_for(int tokens) { return (tokens + kernels::page_tokens - 1) / kernels::page_tokens; }

/// A view of a request, in int32: output_tokens, the count of forced tokens, those tokens, the prompt.
struct TextRequest {
  static constexpr int header_words = 2;

  /// Throws std::runtime_error for bytes that are no request.
  explicit TextRequest(std::span<const std::byte> bytes);

  std::span<const std::int32_t> prompt;
  int output_tokens = 0;  ///< exactly this many; no token ends a request
  /// Only a check sample has any. The logits of its first forced.size() output tokens are checked, and
  /// forced[i] takes the place of output token i.
  std::span<const std::int32_t> forced;
};

/// One of `count` equal parts of the heads, the inner width and (nearly equal) the vocabulary.
struct Shard {
  int index = 0;
  int count = 1;
};

/// The experts of each layer.
struct Mixture {
  int experts = 0;
  int top_k = 0;
  int layers = 0;
  records::Routing routing = records::Routing::balanced;
};

class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Empty for a dense model.
  [[nodiscard]] virtual std::optional<Mixture> mixture() const { return std::nullopt; }
  /// The ops of one shard, over a cache of `cache_pages`. `shard.count` is one of `splits`.
  [[nodiscard]] virtual Graph shard_graph(Shard shard, int cache_pages) const = 0;
  /// Empty if the model has no interactive bounds.
  [[nodiscard]] virtual std::optional<load::Bounds> bounds(bool interactive) const = 0;
  /// The shard counts that divide it, ascending from 1.
  [[nodiscard]] virtual std::vector<int> splits() const = 0;
  /// Prompt and output together, in the longest request and on average.
  [[nodiscard]] virtual int longest_request_tokens() const = 0;
  [[nodiscard]] virtual int typical_request_tokens() const = 0;
  [[nodiscard]] virtual int typical_output_tokens() const = 0;
  /// By formula, for `rows` new tokens behind `past` cached ones; with the head if a token is `sampled`.
  [[nodiscard]] virtual double flops(int past, int rows, bool sampled) const = 0;
  /// The sum of those over all steps of a request.
  [[nodiscard]] virtual double request_flops(int prompt, int output_tokens) const = 0;
  /// The bytes of weights that one shard reads in a step.
  [[nodiscard]] virtual std::size_t step_weight_bytes(const Precision& precision, int shards) const = 0;
  /// The bytes of one token in one shard's cache, over all layers.
  [[nodiscard]] virtual std::size_t cache_token_bytes(const Precision& precision, int shards) const = 0;
  /// The output check reads the logits of the tokens that are multiples of this: about a thousand.
  [[nodiscard]] virtual int checked_logit_stride() const = 0;
};

}  // namespace hpinfer::models

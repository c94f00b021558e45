// A language model: its requests, their cost, and what splitting it takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/checksum.hpp"
#include "kernels/device.hpp"
#include "kernels/ops.hpp"
#include "load/scenario.hpp"
#include "models/layout.hpp"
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

/// Names a request in the draws that pick its experts, whatever its batch and its rank.
inline std::uint64_t sample_key(std::span<const std::int32_t> prompt) {
  return kernels::checksum(std::as_bytes(prompt));
}

/// What one rank reads in a step, in bytes.
struct StepReads {
  std::size_t weights = 0;       ///< apart from the experts'
  std::size_t expert = 0;        ///< for each expert that has a pick
  std::size_t cached_token = 0;  ///< over all of its layers
};

/// The experts of each layer.
struct Mixture {
  int experts = 0;
  int top_k = 0;
  records::Routing routing = records::Routing::balanced;
};

class Decoder {
 public:
  virtual ~Decoder() = default;
  /// Empty for a dense model.
  [[nodiscard]] virtual std::optional<Mixture> mixture() const = 0;
  [[nodiscard]] virtual int layers() const = 0;
  /// The ops of one rank, over a cache of `cache_pages`. The tensor count is one of `splits`, the expert
  /// count divides the experts, and there are no more stages than layers.
  [[nodiscard]] virtual Graph shard_graph(const ParallelLayout& layout, int cache_pages) const = 0;
  /// Empty if the model has no interactive bounds.
  [[nodiscard]] virtual std::optional<load::Bounds> bounds(bool interactive) const = 0;
  /// The tensor counts that divide it, ascending from 1.
  [[nodiscard]] virtual std::vector<int> splits() const = 0;
  /// Prompt and output together, in the longest request and on average.
  [[nodiscard]] virtual int longest_request_tokens() const = 0;
  [[nodiscard]] virtual int typical_request_tokens() const = 0;
  [[nodiscard]] virtual int typical_output_tokens() const = 0;
  /// A seeded request of these lengths, in the form of `Model::sample`.
  [[nodiscard]] virtual std::vector<std::byte> request(std::int64_t index, load::Lengths lengths) const = 0;
  /// By formula, for `rows` new tokens behind `past` cached ones; with the head if a token is `sampled`.
  [[nodiscard]] virtual double flops(int past, int rows, bool sampled) const = 0;
  /// The sum of those over all steps of a request.
  [[nodiscard]] virtual double request_flops(int prompt, int output_tokens) const = 0;
  [[nodiscard]] virtual StepReads step_reads(const Precision& precision,
                                             const ParallelLayout& layout) const = 0;
  /// The output check reads the logits of the tokens that are multiples of this: about a thousand.
  [[nodiscard]] virtual int checked_logit_stride() const = 0;
};

}  // namespace hpinfer::models

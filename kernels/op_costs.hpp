// What an op reads, writes, holds and multiplies, by formula. An op that has no `cost_of` does not compile.
#pragma once

#include <cstdint>
#include <variant>

#include "kernels/ops.hpp"
#include "kernels/routing.hpp"

namespace hpinfer::kernels {

template <class... Cases>
struct Overloaded : Cases... {  // NOLINT(misc-multiple-inheritance)
  using Cases::operator()...;
};

/// All but the weights are for each row.
struct OpCost {
  std::int64_t inputs = 0;   ///< of the ops that can read 8 bits
  std::int64_t outputs = 0;  ///< 0 where the output is no tensor of activations
  std::int64_t weights = 0;
  std::int64_t multiply_adds = 0;
  std::int64_t multiply_adds_per_key = 0;  ///< besides, for each token that the row attends to
  std::int64_t trailer_bytes = 0;          ///< written beside the outputs
};

constexpr std::int64_t pixels(int size) { return std::int64_t{size} * size; }

inline OpCost cost_of(const Conv& conv) {
  return {.inputs = pixels(conv.in_size) * conv.in_channels,
          .outputs = pixels(conv.out_size()) * conv.out_channels,
          .weights = conv.weight.count + conv.bias.count,
          .multiply_adds = pixels(conv.out_size()) * conv.weight.count};
}

inline OpCost cost_of(const ImageConv& stem) {
  OpCost cost = cost_of(stem.conv);
  cost.inputs = 0;
  return cost;
}

inline OpCost cost_of(const MaxPool& pool) {
  return {.inputs = pixels(pool.in_size) * pool.channels, .outputs = pixels(pool.out_size()) * pool.channels};
}

inline OpCost cost_of(const AveragePool& pool) {
  return {.inputs = pixels(pool.in_size) * pool.channels, .outputs = pool.channels};
}

inline OpCost cost_of(const Linear& linear) {
  return {.inputs = linear.in_features,
          .outputs = linear.out_features,
          .weights = linear.weight.count + linear.bias.count,
          .multiply_adds = linear.weight.count};
}

inline OpCost cost_of(const LayerNorm& norm) {
  return {.outputs = norm.width, .weights = norm.gain.count + norm.bias.count};
}

inline OpCost cost_of(const Embed& embed) {
  return {.outputs = embed.norm.width,
          .weights = embed.words.count + embed.positions.count + cost_of(embed.norm).weights};
}

constexpr OpCost attention_cost(std::int64_t width) {
  return {.outputs = width, .multiply_adds_per_key = 2 * width};
}

inline OpCost cost_of(const Attention& op) {
  OpCost cost = attention_cost(op.heads * op.head_size);
  cost.inputs = 3 * cost.outputs;
  return cost;
}

inline OpCost cost_of(const PagedAttention& op) {
  OpCost cost = attention_cost(op.heads * op.head_size);
  cost.weights = op.head_norm.query_gain.count + op.head_norm.key_gain.count;
  return cost;
}

inline OpCost cost_of(const Route& op) {
  return {.outputs = op.width, .trailer_bytes = dispatch_trailer_bytes(op.top_k)};
}

constexpr std::int64_t weights_of_one(const Experts& op) {
  return std::int64_t{3} * op.width * op.inner_width;
}

/// Only the experts that a row uses count, and of those this rank's share on average.
inline OpCost cost_of(const Experts& op) {
  const std::int64_t weights = std::ssize(op.experts) * weights_of_one(op);
  return {.outputs = op.width + receipt_columns,
          .weights = weights,
          .multiply_adds = weights * op.top_k / op.all_experts};
}

inline OpCost cost_of(const Exchange& op) {
  if (op.kind == ExchangeKind::send) return {};
  const std::int64_t parts = op.kind == ExchangeKind::all_gather ? op.ranks : 1;
  return {.outputs = parts * op.width, .trailer_bytes = parts * op.trailer_bytes};
}

inline OpCost cost_of(const Collect& op) { return {.outputs = op.width}; }
inline OpCost cost_of(const TokenEmbed& op) { return {.outputs = op.width, .weights = op.words.count}; }
inline OpCost cost_of(const RmsNorm& op) { return {.outputs = op.width, .weights = op.gain.count}; }
inline OpCost cost_of(const GatedSilu& op) { return {.outputs = op.width}; }
inline OpCost cost_of(const LastRows& op) { return {.outputs = op.width}; }
inline OpCost cost_of(const DoubleProduct& op) { return {.multiply_adds = op.order * op.order * op.order}; }
inline OpCost cost_of(const ArgMax& /*op*/) { return {}; }
inline OpCost cost_of(const Scan& /*op*/) { return {}; }
inline OpCost cost_of(const Copy& /*op*/) { return {}; }
inline OpCost cost_of(const Checksum& /*op*/) { return {}; }
inline OpCost cost_of(const Hold& /*op*/) { return {}; }

/// Not named `cost_of`, which an op without a cost would then reach by turning into an `Op`.
inline OpCost op_cost(const Op& op) {
  return std::visit([](const auto& kind) { return cost_of(kind); }, op);
}

}  // namespace hpinfer::kernels

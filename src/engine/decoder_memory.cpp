// What a rank's part of a language model takes and sends, worked out without allocating.
#include <algorithm>

#include "engine/buckets.hpp"
#include "engine/decoder_engine.hpp"
#include "engine/kv_cache.hpp"
#include "engine/loaded_graph.hpp"
#include "engine/step_buffers.hpp"

namespace hpinfer::engine {
namespace {

/// No pick is dropped, so there is room for all that could come: its row in and out, and its inner rows.
std::size_t expert_scratch_bytes(const models::Graph& graph, const DecoderLimits& limits) {
  const auto* op = graph.find<kernels::Experts>();
  if (op == nullptr) return 0;
  const std::size_t picks = std::min<std::size_t>(op->top_k, op->experts.size()) * op->ranks *
                            limits.largest_step(graph.max_rows).rows;
  return picks * (2 * op->width + 3 * op->inner_width) * size_of(graph.nodes.front().formats.wide);
}

std::size_t stage_bytes_needed(const models::Graph& graph, const DecoderLimits& limits, bool is_split) {
  const WeightBytes weights = weight_bytes(graph);
  const std::size_t activations = plan_buffers(graph, limits.largest_step(graph.max_rows)).bytes;
  // A GPU hands out large blocks in whole pages, and keeps a record of every kernel of every graph.
  constexpr std::size_t gpu_page = std::size_t{2} << 20U;
  constexpr std::size_t kernel_record = 4096;
  const std::size_t launches =
      decoder_buckets(graph, limits.step_sequences(), limits.step_rows, true).size() * (is_split ? 2 : 1);
  std::size_t cache = 0;
  std::size_t overhead = 0;
  for (const models::Node& node : graph.nodes) {
    cache += KvCache::bytes_needed(node);
    const bool large =
        std::holds_alternative<kernels::PagedAttention>(node.op) || models::weight_bytes(node) > gpu_page / 2;
    overhead += (large ? gpu_page : 0) + launches * kernel_record;
  }
  // Beyond that: one op's weights on their way in, and scratch that grows with the activations.
  const std::size_t scratch = std::max(activations, expert_scratch_bytes(graph, limits));
  const std::size_t allowance = overhead + weights.largest_op + scratch + library_bytes;
  return weights.all + cache + activations + StepBuffers::bytes_needed(graph, limits) + allowance;
}

}  // namespace

std::size_t decoder_bytes_needed(const models::Model& model, const models::Precision& precision,
                                 const models::ParallelLayout& layout, const DecoderLimits& limits) {
  // The first shard alone has residuals and all biases; others may have a block of the vocabulary more.
  const auto bytes_at = [&](int stage) {
    models::ParallelLayout first = layout.at(0);
    first.stage.index = stage;
    return stage_bytes_needed(in_precision(model.decoder()->shard_graph(first, limits.pages), precision),
                              limits, layout.ranks() > 1);
  };
  // No stage has more layers than the first, which has the embedding too. The last has the head.
  return layout.stage.count == 1 ? bytes_at(0) : std::max(bytes_at(0), bytes_at(layout.stage.count - 1));
}

std::vector<ExchangeSize> exchanges_in_step(const models::Model& model, const models::Precision& precision,
                                            const models::ParallelLayout& layout) {
  std::vector<ExchangeSize> sizes;
  const models::Graph graph = in_precision(model.decoder()->shard_graph(layout, 1), precision);
  for (const models::Node& node : graph.nodes) {
    if (const auto* exchange = std::get_if<kernels::Exchange>(&node.op))
      sizes.push_back({exchange->kind, exchange->part_bytes(1, node.formats.output.type)});
  }
  return sizes;
}

}  // namespace hpinfer::engine

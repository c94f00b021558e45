#include "engine/node_runs.hpp"

#include <algorithm>
#include <optional>

#include "kernels/op_costs.hpp"

namespace hpinfer::engine {
namespace {

using kernels::Conv;
using kernels::FusionKind;
using models::Graph;
using models::Tensor;

/// By tensor; the tensor itself where nothing reads it.
std::vector<Tensor> last_readers(const Graph& graph) {
  std::vector<Tensor> readers;
  for (Tensor node = 0; node < graph.size(); ++node) {
    readers.push_back(node);
    for (const Tensor read : {graph[node].input, graph[node].residual}) {
      if (read >= 0) readers[read] = node;
    }
  }
  return readers;
}

bool is_closed(const NodeRun& run, const std::vector<Tensor>& readers) {
  return std::all_of(readers.begin() + run.first, readers.begin() + run.last,
                     [&](Tensor reader) { return reader <= run.last; });
}

template <class Kind>
bool is_a(const Graph& graph, Tensor node) {
  return node < graph.size() && std::holds_alternative<Kind>(graph[node].op);
}

template <class First, class Second>
bool starts_pair(const Graph& graph, Tensor node) {
  return is_a<First>(graph, node) && is_a<Second>(graph, node + 1) && graph[node + 1].input == node;
}

bool is_conv(const Graph& graph, Tensor node, int kernel, Tensor input, Tensor residual = models::no_tensor) {
  return is_a<Conv>(graph, node) && std::get<Conv>(graph[node].op).kernel == kernel &&
         graph[node].input == input && graph[node].residual == residual;
}

bool starts_branch(const Graph& graph, Tensor node, Tensor input, Tensor shortcut) {
  return is_conv(graph, node, 1, input) && is_conv(graph, node + 1, 3, node) &&
         is_conv(graph, node + 2, 1, node + 1, shortcut);
}

std::optional<FusibleRun> fusible_from(const Graph& graph, Tensor node) {
  const auto run = [&](FusionKind kind, int nodes) { return FusibleRun{kind, {node, node + nodes - 1}}; };
  const Tensor input = graph[node].input;
  if (starts_pair<kernels::ImageConv, kernels::MaxPool>(graph, node)) return run(FusionKind::pooled_stem, 2);
  if (starts_branch(graph, node, input, input)) return run(FusionKind::bottleneck, 3);
  if (is_conv(graph, node, 1, input) && starts_branch(graph, node + 1, input, node))
    return run(FusionKind::bottleneck, 4);
  if (starts_pair<kernels::Linear, kernels::GatedSilu>(graph, node)) return run(FusionKind::gated_product, 2);
  if (starts_pair<kernels::Linear, kernels::PagedAttention>(graph, node))
    return run(FusionKind::rotated_product, 2);
  return std::nullopt;
}

bool writes_feature_map(const Graph& graph, Tensor node) {
  return is_a<Conv>(graph, node) || is_a<kernels::ImageConv>(graph, node) ||
         is_a<kernels::MaxPool>(graph, node);
}

/// Of one sample, in elements.
std::int64_t largest_map(const Graph& graph, const NodeRun& run) {
  std::int64_t largest = 0;
  for (Tensor node = run.first; node <= run.last; ++node) {
    const kernels::OpCost cost = kernels::op_cost(graph[node].op);
    largest = std::max({largest, cost.inputs, cost.outputs});
  }
  return largest;
}

}  // namespace

std::vector<FusibleRun> fusible_runs(const Graph& graph) {
  const std::vector<Tensor> readers = last_readers(graph);
  std::vector<FusibleRun> runs;
  for (Tensor node = 0; node < graph.size(); ++node) {
    const auto run = fusible_from(graph, node);
    if (!run || !is_closed(run->nodes, readers)) continue;
    runs.push_back(*run);
    node = run->nodes.last;
  }
  return runs;
}

std::vector<NodeRun> feature_map_runs(const Graph& graph) {
  const std::vector<Tensor> readers = last_readers(graph);
  std::vector<NodeRun> runs;
  Tensor first = models::checksum_tensor + 1;
  for (Tensor node = first; writes_feature_map(graph, node); ++node) {
    const NodeRun block{first, node};
    const Tensor input = graph[first].input;
    if (!is_closed(block, readers) || (input >= 0 && readers[input] > node)) continue;
    if (!runs.empty() && largest_map(graph, block) >= largest_map(graph, runs.back()))
      runs.back().last = node;
    else
      runs.push_back(block);
    first = node + 1;
  }
  return runs;
}

}  // namespace hpinfer::engine

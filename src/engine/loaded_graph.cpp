#include "engine/loaded_graph.hpp"

#include <algorithm>
#include <utility>

namespace hpinfer::engine {

using kernels::Launch;
using kernels::Shape;
using models::Tensor;

LoadedGraph::LoadedGraph(const models::Graph& graph, kernels::Backend& backend, Heartbeat heartbeat)
    : graph_(graph),
      backend_(backend),
      heartbeat_(heartbeat ? std::move(heartbeat) : [] {}),
      gpu_(backend.device().info().is_gpu()) {
  for (const models::Node& node : graph.nodes) {
    layers_.push_back(backend.load(node.op, node.formats));
    heartbeat_();
  }
}

void LoadedGraph::reserve_scratch(std::span<const Shape> buckets) {
  std::size_t bytes = 0;
  for (const Shape& bucket : buckets) {
    for (Tensor node = 0; node < graph_.size(); ++node) {
      bytes = std::max(bytes, layers_[node]->scratch_bytes(graph_[node].shape(bucket)));
      heartbeat_();
    }
  }
  if (scratch_.empty() || bytes > scratch_.back().size())
    scratch_.push_back(backend_.device().allocate(bytes));
}

std::vector<Launch> LoadedGraph::prepare(const Shape& bucket, const Wiring& wiring, kernels::Stream& stream) {
  const bool run = gpu_ || !std::exchange(has_run_, true);
  std::vector<Launch> steps;
  for (Tensor node = 0; node < graph_.size(); ++node) {
    kernels::Operands operands = wiring(node);
    operands.scratch = scratch_.back().data();
    steps.push_back(backend_.named(graph_[node].name,
                                   layers_[node]->prepare(graph_[node].shape(bucket), operands, stream)));
    if (run) steps.back()(stream);
    try {
      heartbeat_();
    } catch (...) {
      // A heartbeat may end the loading, and the steps must outlive their work.
      stream.synchronize();
      throw;
    }
  }
  stream.synchronize();
  return steps;
}

Launch LoadedGraph::combine(std::vector<Launch> steps, kernels::Stream& stream) {
  Launch launch = backend_.combine(std::move(steps), stream);
  if (gpu_) launch(stream);
  stream.synchronize();
  heartbeat_();
  return launch;
}

WeightBytes weight_bytes(const models::Graph& graph) {
  WeightBytes bytes;
  for (const models::Node& node : graph.nodes) {
    const std::size_t own = models::weight_bytes(node);
    bytes.all += own;
    const auto* mixture = std::get_if<kernels::Experts>(&node.op);
    const std::size_t at_once = mixture == nullptr ? own : own / mixture->experts.size();
    bytes.largest_op =
        std::max(bytes.largest_op, at_once * (node.formats.input.narrow() ? sizeof(float) : 1));
  }
  return bytes;
}

}  // namespace hpinfer::engine

#include "engine/loaded_graph.hpp"

#include <algorithm>
#include <utility>

#include "engine/sub_batches.hpp"

namespace hpinfer::engine {

using kernels::in_turn;
using kernels::Launch;
using kernels::Shape;
using models::Tensor;

namespace {

void append(std::vector<Launch>& steps, std::vector<Launch> more) {
  std::ranges::move(more, std::back_inserter(steps));
}

/// Puts `all` in the place of `steps`, and runs it.
void replace(std::span<Launch> steps, Launch all, kernels::Stream& stream) {
  stream.synchronize();
  std::ranges::fill(steps, [](kernels::Stream& /*stream*/) {});
  steps.back() = std::move(all);
  steps.back()(stream);
}

}  // namespace

LoadedGraph::LoadedGraph(const models::Graph& graph, kernels::Backend& backend, Heartbeat heartbeat)
    : graph_(graph),
      backend_(backend),
      heartbeat_(heartbeat ? std::move(heartbeat) : [] {}),
      gpu_(backend.device().info().is_gpu()),
      fusible_runs_(fusible_runs(graph)) {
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
  std::vector<Launch> steps;
  // A run is tuned before later nodes take the room of its input.
  for (const NodeRun& run : feature_map_runs(graph_)) {
    append(steps, prepare_nodes({static_cast<Tensor>(steps.size()), run.last}, bucket, wiring, stream));
    try_sub_batches(run, bucket, wiring, std::span(steps).subspan(run.first), stream);
  }
  append(steps,
         prepare_nodes({static_cast<Tensor>(steps.size()), graph_.size() - 1}, bucket, wiring, stream));
  has_run_ = true;
  return steps;
}

std::vector<Launch> LoadedGraph::prepare_nodes(const NodeRun& run, const Shape& bucket, const Wiring& wiring,
                                               kernels::Stream& stream) {
  std::vector<Launch> steps;
  for (Tensor node = run.first; node <= run.last; ++node) {
    steps.push_back(
        backend_.named(graph_[node].name,
                       layers_[node]->prepare(graph_[node].shape(bucket), operands(node, wiring), stream)));
    if (gpu_ || !has_run_) steps.back()(stream);
    for (const FusibleRun& fusible : fusible_runs_) {
      if (fusible.nodes.last == node && run.holds(fusible.nodes.first))
        try_fusion(fusible, bucket, wiring, std::span(steps).subspan(fusible.nodes.first - run.first),
                   stream);
    }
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

void LoadedGraph::try_fusion(const FusibleRun& run, const Shape& bucket, const Wiring& wiring,
                             std::span<Launch> steps, kernels::Stream& stream) {
  kernels::Fusion fusion{.kind = run.kind, .shape = bucket};
  for (Tensor node = run.nodes.first; node <= run.nodes.last; ++node)
    fusion.ops.push_back(
        {&graph_[node].op, graph_[node].formats, layers_[node].get(), operands(node, wiring)});
  if (const Launch fused = backend_.fuse(fusion, stream))
    replace(steps, backend_.named(graph_[run.nodes.first].name + ", fused", fused), stream);
}

void LoadedGraph::try_sub_batches(const NodeRun& run, const Shape& bucket, const Wiring& wiring,
                                  std::span<Launch> steps, kernels::Stream& stream) {
  const int samples = bucket.samples;
  const kernels::SubBatching ops{
      .key = sub_batch_key(graph_, run, samples),
      .samples = samples,
      .sizes = sub_batch_sizes(graph_, run, samples, backend_.device().info().cache_bytes),
      .prepare =
          [&](int size) {
            return size == samples ? in_turn({steps.begin(), steps.end()})
                                   : in_sub_batches(run, samples, size, wiring, stream);
          },
      .output = wiring(run.last).output,
      .outputs = static_cast<std::int64_t>(models::output_elements(graph_[run.last].op, bucket)),
      .formats = graph_[run.last].formats};
  if (ops.sizes.empty()) return;
  const int size = backend_.sub_batch_size(ops, stream);
  if (size != samples) replace(steps, ops.prepare(size), stream);
}

Launch LoadedGraph::in_sub_batches(const NodeRun& run, int samples, int size, const Wiring& wiring,
                                   kernels::Stream& stream) {
  kernels::Device& device = backend_.device();
  if (sub_batch_room_.size() == 0) sub_batch_room_ = device.allocate(device.info().cache_bytes);
  const SubBatchLayout layout(graph_, run, size, sub_batch_room_.data());
  std::vector<Launch> steps;
  for (int first = 0; first < samples; first += size) {
    const auto of_part = [&](Tensor node) { return layout.operands(node, wiring(node), first); };
    append(steps, prepare_nodes(run, {size, size, 1}, of_part, stream));
  }
  return in_turn(std::move(steps));
}

kernels::Operands LoadedGraph::operands(Tensor node, const Wiring& wiring) const {
  kernels::Operands wired = wiring(node);
  wired.scratch = scratch_.back().data();
  return wired;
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

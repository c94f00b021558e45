#include "engine/buffer_plan.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace hpinfer::engine {
namespace {

using models::Tensor;

struct Lifetime {
  Tensor tensor = 0;  ///< also the node that writes it
  int last_reader = 0;
  std::size_t bytes = 0;
  std::size_t offset = 0;
  Tensor home = tensor;  ///< whose room it has

  [[nodiscard]] bool meets(const Lifetime& other) const {
    return tensor <= other.last_reader && other.tensor <= last_reader;
  }
};

std::size_t bytes_in(kernels::DataType type, const models::Node& node, const kernels::Shape& shape) {
  return aligned(models::output_bytes(node.op, node.shape(shape), type));
}

/// It lies before the tensor itself.
std::size_t wide_copy_bytes(const models::Node& node, const kernels::Shape& shape) {
  return node.formats.wide_copy ? bytes_in(node.formats.wide, node, shape) : 0;
}

std::vector<Lifetime> lifetimes(const models::Graph& graph, const kernels::Shape& shape) {
  std::vector<Lifetime> all;
  for (Tensor node = 0; node < graph.size(); ++node) {
    const bool leaves = std::holds_alternative<kernels::Checksum>(graph[node].op) || node == graph.answer() ||
                        node == graph.choices();
    const std::size_t bytes =
        bytes_in(graph[node].formats.output.type, graph[node], shape) + wide_copy_bytes(graph[node], shape);
    all.push_back({node, node, leaves ? 0 : bytes});
    for (const Tensor read : {graph[node].input, graph[node].residual}) {
      if (read >= 0) all[read].last_reader = node;
    }
  }
  return all;
}

/// A convolution that is the last to read its residual takes over that tensor's room.
void overwrite_residuals(const models::Graph& graph, std::vector<Lifetime>& tensors) {
  for (Lifetime& tensor : tensors) {
    const models::Node& node = graph[tensor.tensor];
    if (!std::holds_alternative<kernels::Conv>(node.op) || node.residual < 0 || node.residual == node.input)
      continue;
    Lifetime& home = tensors[tensors[node.residual].home];
    const bool copied = node.formats.wide_copy || graph[node.residual].formats.wide_copy;
    if (copied || home.last_reader != tensor.tensor || home.bytes != tensor.bytes) continue;
    home.last_reader = tensor.last_reader;
    tensor.home = home.tensor;
    tensor.bytes = 0;
  }
}

void keep_inputs_of_runs(const models::Graph& graph, std::vector<Lifetime>& tensors) {
  std::vector<NodeRun> runs = feature_map_runs(graph);
  for (const FusibleRun& fusible : fusible_runs(graph)) runs.push_back(fusible.nodes);
  for (const NodeRun& run : runs) {
    const Tensor input = graph[run.first].input;
    if (input >= 0) tensors[input].last_reader = std::max(tensors[input].last_reader, run.last);
  }
}

/// `placed` is in order of offset.
std::size_t lowest_gap(const Lifetime& tensor, const std::vector<Lifetime>& placed) {
  std::size_t offset = 0;
  for (const Lifetime& other : placed) {
    if (!tensor.meets(other)) continue;
    if (offset + tensor.bytes <= other.offset) break;
    offset = std::max(offset, other.offset + other.bytes);
  }
  return offset;
}

BufferPlan place_tensors(const models::Graph& graph, const kernels::Shape& shape,
                         std::vector<Lifetime> tensors) {
  // Largest first, so that small tensors fill gaps and do not make them.
  std::ranges::sort(tensors, std::greater{},
                    [](const Lifetime& each) { return std::pair(each.bytes, -each.tensor); });
  BufferPlan plan{.offsets = std::vector<std::size_t>(tensors.size()),
                  .wide_offsets = std::vector<std::size_t>(tensors.size())};
  std::vector<Lifetime> placed;
  for (Lifetime& tensor : tensors) {
    // Having no bytes of its own, a tensor comes after its home.
    tensor.offset = tensor.home == tensor.tensor ? lowest_gap(tensor, placed) : plan.offsets[tensor.home];
    placed.insert(std::ranges::upper_bound(placed, tensor.offset, {}, &Lifetime::offset), tensor);
    plan.wide_offsets[tensor.tensor] = tensor.offset;
    plan.offsets[tensor.tensor] = tensor.offset + wide_copy_bytes(graph[tensor.tensor], shape);
    plan.bytes = std::max(plan.bytes, tensor.offset + tensor.bytes);
  }
  return plan;
}

}  // namespace

BufferPlan plan_buffers(const models::Graph& graph, const kernels::Shape& shape, Residuals residuals) {
  std::vector<Lifetime> tensors = lifetimes(graph, shape);
  if (residuals == Residuals::overwritten)
    overwrite_residuals(graph, tensors);
  else
    keep_inputs_of_runs(graph, tensors);
  return place_tensors(graph, shape, std::move(tensors));
}

BufferPlan plan_inner_buffers(const models::Graph& graph, const kernels::Shape& shape, const NodeRun& run) {
  std::vector<Lifetime> tensors = lifetimes(graph, shape);
  keep_inputs_of_runs(graph, tensors);
  for (Lifetime& each : tensors) {
    if (!run.holds(each.tensor) || each.tensor == run.last) each.bytes = 0;
  }
  return place_tensors(graph, shape, std::move(tensors));
}

}  // namespace hpinfer::engine

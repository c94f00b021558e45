#include "engine/sub_batches.hpp"

#include <fmt/format.h>

#include <bit>

namespace hpinfer::engine {
namespace {

using models::Graph;
using models::Tensor;

std::size_t sample_bytes(const Graph& graph, Tensor tensor) {
  if (tensor == models::request_tensor) return graph.row_bytes;
  return models::output_bytes(graph[tensor].op, {1, 1, 1}, graph[tensor].formats.output.type);
}

}  // namespace

std::vector<int> sub_batch_sizes(const Graph& graph, const NodeRun& run, int samples,
                                 std::size_t cache_bytes) {
  const std::size_t entering = sample_bytes(graph, graph[run.first].input);
  const std::size_t leaving = sample_bytes(graph, run.last);
  std::vector<int> sizes;
  for (auto size = static_cast<int>(std::bit_floor<unsigned>(samples / 2)); size > 0; size /= 2) {
    const std::size_t bytes =
        plan_inner_buffers(graph, {size, size, 1}, run).bytes + size * (entering + leaving);
    const bool stays_aligned =
        aligned(size * entering) == size * entering && aligned(size * leaving) == size * leaving;
    if (bytes > cache_bytes / 4 && bytes <= cache_bytes && stays_aligned && samples % size == 0)
      sizes.push_back(size);
  }
  return sizes;
}

std::string sub_batch_key(const Graph& graph, const NodeRun& run, int samples) {
  return fmt::format("sub-batches {} {} from {} to {}", name_of(graph[run.last].formats.output.type), samples,
                     graph[run.first].name, graph[run.last].name);
}

SubBatchLayout::SubBatchLayout(const Graph& graph, const NodeRun& run, int size, std::byte* room)
    : graph_(graph), run_(run), plan_(plan_inner_buffers(graph, {size, size, 1}, run)), room_(room) {}

kernels::Operands SubBatchLayout::operands(Tensor node, kernels::Operands whole, int first_sample) const {
  const auto place = [&]<class Byte>(Tensor tensor, Byte* in_batch) -> Byte* {
    if (tensor == models::no_tensor) return nullptr;
    if (run_.holds(tensor) && tensor != run_.last) return room_ + plan_.offsets[tensor];
    return in_batch + first_sample * sample_bytes(graph_, tensor);
  };
  whole.input = place(graph_[node].input, static_cast<const std::byte*>(whole.input));
  whole.residual = place(graph_[node].residual, static_cast<const std::byte*>(whole.residual));
  whole.output = place(node, static_cast<std::byte*>(whole.output));
  return whole;
}

}  // namespace hpinfer::engine

#include "models/graph.hpp"

#include <cstdint>

#include "kernels/op_costs.hpp"

namespace hpinfer::models {
namespace {

using namespace kernels;

bool is_head(const Op& op) {
  const auto* linear = std::get_if<Linear>(&op);
  return linear != nullptr && linear->fp32_output;
}

}  // namespace

Graph::Graph(std::size_t bytes_per_row, int typical_rows_per_sample, int max_rows_per_sample)
    : row_bytes(bytes_per_row), typical_rows(typical_rows_per_sample), max_rows(max_rows_per_sample) {
  add("checksum", Checksum{static_cast<std::int64_t>(row_bytes / 4)}, request_tensor);
}

Tensor Graph::choices() const {
  return std::holds_alternative<ArgMax>(nodes.back().op) ? size() - 1 : no_tensor;
}

Tensor Graph::answer() const {
  if (choices() != no_tensor) return nodes.back().input;
  return is_head(nodes.back().op) ? size() - 1 : no_tensor;
}

std::size_t Graph::answer_floats_per_row() const {
  return answer() == no_tensor ? 0 : static_cast<std::size_t>(op_cost((*this)[answer()].op).outputs);
}

std::size_t output_elements(const Op& op, const Shape& shape) {
  const int rows = std::holds_alternative<LastRows>(op) ? shape.samples : shape.rows;
  return static_cast<std::size_t>(rows * op_cost(op).outputs);
}

std::size_t output_bytes(const Op& op, const Shape& shape, DataType type) {
  if (std::holds_alternative<Checksum>(op)) return shape.samples * sizeof(std::uint64_t);
  if (std::holds_alternative<ArgMax>(op)) return shape.rows * sizeof(Choice);
  return output_elements(op, shape) * size_of(is_head(op) ? DataType::fp32 : type) +
         shape.rows * op_cost(op).trailer_bytes;
}

int output_channels(const Op& op) {
  if (const auto* conv = std::get_if<Conv>(&op)) return conv->out_channels;
  if (const auto* stem = std::get_if<ImageConv>(&op)) return stem->conv.out_channels;
  if (const auto* pool = std::get_if<MaxPool>(&op)) return pool->channels;
  return static_cast<int>(op_cost(op).outputs);
}

std::size_t weight_count(const Op& op) { return op_cost(op).weights; }

double flops(const Graph& graph, int rows) {
  std::int64_t per_row = 0;
  for (const Node& node : graph.nodes) {
    const OpCost cost = op_cost(node.op);
    per_row += cost.multiply_adds + rows * cost.multiply_adds_per_key;
  }
  return 2.0 * static_cast<double>(per_row) * rows;
}

}  // namespace hpinfer::models

// A model as a list of fused ops, in the order that they run.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/ops.hpp"
#include "models/layout.hpp"

namespace hpinfer::models {

/// Each node writes one tensor, which goes by the node's place in the graph.
using Tensor = int;
inline constexpr Tensor no_tensor = -2;
inline constexpr Tensor request_tensor = -1;  ///< the batch's bytes, as they arrived
inline constexpr Tensor checksum_tensor = 0;

struct Node {
  std::string name;
  kernels::Op op;
  Tensor input = no_tensor;
  Tensor residual = no_tensor;
  bool one_row_a_sample = false;  ///< it follows `LastRows`
  kernels::Formats formats{};

  /// What its op is prepared for.
  [[nodiscard]] kernels::Shape shape(const kernels::Shape& bucket) const {
    if (const auto* experts = std::get_if<kernels::Experts>(&op))
      return {bucket.samples, experts->ranks * bucket.rows, bucket.longest};
    return one_row_a_sample ? kernels::Shape{bucket.samples, bucket.samples, 1} : bucket;
  }
};

struct Graph {
  /// Starts with the checksum of the requests, so that no model goes without one.
  Graph(std::size_t bytes_per_row, int typical_rows_per_sample, int max_rows_per_sample);

  Tensor add(std::string name, kernels::Op op, Tensor input = no_tensor, Tensor residual = no_tensor) {
    nodes.push_back({std::move(name), std::move(op), input, residual});
    return static_cast<Tensor>(nodes.size()) - 1;
  }
  [[nodiscard]] const Node& operator[](Tensor tensor) const {
    return nodes[static_cast<std::size_t>(tensor)];
  }
  [[nodiscard]] int size() const { return static_cast<int>(nodes.size()); }
  /// The first op of a kind; null if there is none.
  template <class Kind>
  [[nodiscard]] const Kind* find() const {
    for (const Node& node : nodes) {
      if (const auto* op = std::get_if<Kind>(&node.op)) return op;
    }
    return nullptr;
  }
  template <class Kind>
  [[nodiscard]] const Kind& first() const {
    if (const Kind* op = find<Kind>()) return *op;
    throw std::logic_error("the graph has no op of that kind");
  }
  /// The output of a language model's last node, an `ArgMax`; otherwise `no_tensor`.
  [[nodiscard]] Tensor choices() const;
  /// The fp32 output of the head, or `no_tensor` where the checksum is the whole answer.
  [[nodiscard]] Tensor answer() const;
  [[nodiscard]] std::size_t answer_floats_per_row() const;

  std::size_t row_bytes;  ///< of a request: a token, or all of it
  int typical_rows;       ///< in a sample; 1 unless it is text
  int max_rows;
  std::vector<Node> nodes;
  Share shard;  ///< of the heads and the inner widths
  // In a pipeline: the checksums of the rows that enter this stage's first layer, and that leave its last.
  Tensor entering_checksums = no_tensor;
  Tensor leaving_checksums = no_tensor;
};

/// The size of the tensor that `op` writes.
std::size_t output_elements(const kernels::Op& op, const kernels::Shape& shape);
std::size_t output_bytes(const kernels::Op& op, const kernels::Shape& shape, kernels::DataType type);

/// Of a feature map's pixel, or else of a row.
int output_channels(const kernels::Op& op);

/// The elements of all of `op`'s weights.
std::size_t weight_count(const kernels::Op& op);
inline std::size_t weight_bytes(const Node& node) {
  return weight_count(node.op) * size_of(node.formats.input.type);
}

/// For one sample of `rows` rows: 2 per multiply-add of the convolutions, linear layers and attention.
double flops(const Graph& graph, int rows);

}  // namespace hpinfer::models

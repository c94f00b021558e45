#include "tests/rehearsal/roofline.hpp"

#include <algorithm>
#include <vector>

#include "kernels/op_costs.hpp"
#include "models/decoder.hpp"
#include "models/graph.hpp"
#include "models/model.hpp"

namespace hpinfer::rehearsal {
namespace {

using namespace kernels;

constexpr double element_bytes = 2;

struct Cost {
  double multiply_adds = 0;
  double elements = 0;  ///< read or written
};

Cost cost_of(const Op& op, const Shape& shape, const Operands& operands) {
  const bool has_residual = operands.residual != nullptr;
  const std::int64_t outputs = op_cost(op).outputs;
  const std::int64_t inputs = op_cost(op).inputs > 0 ? op_cost(op).inputs : outputs;
  Cost cost{.elements = static_cast<double>(shape.rows * (inputs + outputs * (has_residual ? 2 : 1)))};
  const auto rows_of = [&](int sample) { return operands.starts[sample + 1] - operands.starts[sample]; };
  if (const auto* paged = std::get_if<PagedAttention>(&op)) {
    for (int sample = 0; sample < shape.samples; ++sample) {
      const double rows = rows_of(sample);
      const double past = operands.past[sample];
      cost.multiply_adds += 2.0 * paged->heads * paged->head_size * rows * (past + (rows + 1) / 2);
      cost.elements += 2.0 * paged->kv_heads * paged->head_size * (past + rows);
    }
  } else if (std::holds_alternative<Attention>(op)) {
    for (int sample = 0; sample < shape.samples; ++sample)
      cost.multiply_adds += 2.0 * rows_of(sample) * rows_of(sample) * static_cast<double>(outputs);
  } else if (const std::int64_t per_row = op_cost(op).multiply_adds; per_row > 0) {
    cost.multiply_adds = static_cast<double>(per_row * shape.rows);
    cost.elements += static_cast<double>(models::weight_count(op));
  }
  return cost;
}

/// The graph's time for samples of `rows` rows each, behind `past` cached ones.
double graph_s(const models::Graph& graph, int samples, int rows, int past) {
  std::vector<std::int32_t> starts(samples + 1);
  for (int sample = 0; sample <= samples; ++sample) starts[sample] = sample * rows;
  const std::vector<std::int32_t> pasts(samples, past);
  double seconds = 0;
  for (const models::Node& node : graph.nodes) {
    const Operands operands{.residual = node.residual != models::no_tensor ? &node : nullptr,
                            .starts = starts.data(),
                            .past = pasts.data()};
    seconds += roofline_s(node.op, node.shape({samples, samples * rows, rows}), operands);
  }
  return seconds;
}

double batch_slowdown(const char* model, double samples_per_s) {
  constexpr int batch = 256;
  const auto opened = models::open_model({.model = model});
  const models::Graph graph = opened->graph();
  return batch / samples_per_s / graph_s(graph, batch, graph.typical_rows, 0);
}

}  // namespace

double roofline_s(const Op& op, const Shape& shape, const Operands& operands) {
  const Cost cost = cost_of(op, shape, operands);
  return std::max(2 * cost.multiply_adds / gemm_flops_per_s,
                  element_bytes * cost.elements / memory_bytes_per_s);
}

std::optional<double> slowdown_of_model_opened_by(const Op& op) {
  if (std::holds_alternative<ImageConv>(op)) return batch_slowdown("resnet50", 37'024);
  if (std::holds_alternative<Embed>(op)) return batch_slowdown("bert-large", 4'644);
  if (!std::holds_alternative<TokenEmbed>(op)) return std::nullopt;
  const auto llama = models::open_model({.model = "llama3.1-8b"});
  constexpr double decode_tokens_per_s = 172;
  return 1 / decode_tokens_per_s / graph_s(llama->decoder()->shard_graph({}, 1), 1, 1, 800);
}

}  // namespace hpinfer::rehearsal

#include "models/fitted_graph.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "models/weight_views.hpp"

namespace hpinfer::models {
namespace {

using namespace kernels;

std::vector<float> reciprocals(std::vector<float> values) {
  for (float& value : values) value = 1 / value;
  return values;
}

/// `scales` behind as many ones as make `count`.
std::vector<float> behind_ones(std::vector<float> scales, std::size_t count) {
  scales.insert(scales.begin(), count - scales.size(), 1);
  return scales;
}

/// The heads that share a head of V have its scales.
std::vector<float> value_scales(const PagedAttention& op, std::span<const float> scales) {
  std::vector<float> values;
  for (int head = 0; head < op.heads; head += op.heads / op.kv_heads) {
    const auto own = scales.subspan(head * op.head_size, op.head_size);
    values.insert(values.end(), own.begin(), own.end());
  }
  return values;
}

void scale_output(Op& op, const std::vector<float>& scales) {
  const std::vector<float> factors = reciprocals(scales);
  const auto scale = [&](Weights& weights) { weights = with_rows_multiplied(weights, factors); };
  if (const ProductWeights product = product_weights(op); product.weight != nullptr) {
    scale(*product.weight);
    scale(*product.bias);
  } else if (auto* norm = std::get_if<LayerNorm>(&op)) {
    scale(norm->gain);
    scale(norm->bias);
  } else if (auto* rms_norm = std::get_if<RmsNorm>(&op)) {
    scale(rms_norm->gain);
  }
}

void undo_input_scales(Op& op, const std::vector<float>& scales) {
  if (const ProductWeights product = product_weights(op); product.weight != nullptr)
    *product.weight = with_columns_multiplied(*product.weight, scales);
}

/// Only a convolution's residual has the scales of its output.
bool needs_unscaled_residual(const Node& node, const ByChannel& scales) {
  return node.residual >= 0 && !scales[node.residual].empty() && !std::holds_alternative<Conv>(node.op);
}

}  // namespace

ProductWeights product_weights(Op& op) {
  const auto of_conv = [](Conv& conv) { return ProductWeights{&conv.weight, &conv.bias, conv.out_channels}; };
  if (auto* conv = std::get_if<Conv>(&op)) return of_conv(*conv);
  if (auto* stem = std::get_if<ImageConv>(&op)) return of_conv(stem->conv);
  if (auto* linear = std::get_if<Linear>(&op)) return {&linear->weight, &linear->bias, linear->out_features};
  return {};
}

ByChannel channel_scales_of(const Graph& graph, const Fit& fit) {
  ByChannel scales(graph.nodes.size());
  for (Tensor tensor = 0; tensor < graph.size(); ++tensor) {
    const Node& node = graph[tensor];
    const auto found = fit.find(node.name);
    if (found == fit.end() || found->second.channel_scales.empty()) continue;
    const std::vector<float>& whole = found->second.channel_scales;
    const int channels = output_channels(node.op);
    const auto first = whole.begin() + (std::ssize(whole) == channels ? 0 : graph.shard.index * channels);
    const std::vector<float>& own = scales[tensor] = {first, first + channels};
    const auto pass_back = [&](const std::vector<float>& last) {
      scales[node.input] = behind_ones(last, output_channels(graph[node.input].op));
    };
    if (const auto* paged = std::get_if<PagedAttention>(&node.op))
      pass_back(value_scales(*paged, own));
    else if (std::holds_alternative<Attention>(node.op) || std::holds_alternative<GatedSilu>(node.op))
      pass_back(own);
  }
  return scales;
}

Graph fitted(Graph graph, const Fit& fit) {
  if (fit.empty()) return graph;
  const ByChannel scales = channel_scales_of(graph, fit);
  std::vector<bool> needs_twin(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (needs_unscaled_residual(node, scales)) needs_twin[node.residual] = true;
  }
  // Where each tensor has gone: as an input, and as a residual.
  std::vector<Tensor> inputs;
  std::vector<Tensor> residuals;
  const auto moved = [](const std::vector<Tensor>& places, Tensor old) {
    return old < 0 ? old : places[old];
  };
  for (Tensor tensor = 0; Node& node : std::exchange(graph.nodes, {})) {
    if (node.input >= 0 && !scales[node.input].empty()) undo_input_scales(node.op, scales[node.input]);
    node.input = moved(inputs, node.input);
    node.residual = moved(residuals, node.residual);
    residuals.push_back(graph.size());
    if (needs_twin[tensor]) graph.add(node.name + ".wide", node.op, node.input, node.residual);
    if (!scales[tensor].empty()) scale_output(node.op, scales[tensor]);
    if (const auto found = fit.find(node.name); found != fit.end() && !found->second.bias_shifts.empty()) {
      Weights& bias = *product_weights(node.op).bias;
      bias = with_added(bias, found->second.bias_shifts);
    }
    inputs.push_back(graph.size());
    graph.nodes.push_back(std::move(node));
    ++tensor;
  }
  graph.entering_checksums = moved(inputs, graph.entering_checksums);
  graph.leaving_checksums = moved(inputs, graph.leaving_checksums);
  return graph;
}

}  // namespace hpinfer::models

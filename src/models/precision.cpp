#include "models/precision.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "kernels/op_costs.hpp"
#include "models/fitted_graph.hpp"
#include "models/graph.hpp"

namespace hpinfer::models {
namespace {

using namespace kernels;

/// fp8 loses nothing by leaving room for values beyond those of the calibration. int8 would lose a bit.
constexpr float fp8_headroom = 4;

struct Product {
  int in_channels;
  int out_channels;
  Activation activation;
};

/// Empty unless `op` multiplies in 8 bits. Any channel count will do for an image, which is padded.
std::optional<Product> product_of(const Op& op) {
  if (const auto* conv = std::get_if<Conv>(&op))
    return Product{conv->in_channels, conv->out_channels, conv->activation};
  if (const auto* stem = std::get_if<ImageConv>(&op))
    return Product{0, stem->conv.out_channels, stem->conv.activation};
  if (const auto* linear = std::get_if<Linear>(&op); linear != nullptr && !linear->fp32_output)
    return Product{linear->in_features, linear->out_features, linear->activation};
  return std::nullopt;
}

bool is_pool(const Op& op) {
  return std::holds_alternative<MaxPool>(op) || std::holds_alternative<AveragePool>(op);
}

/// A feature map is in 8 bits for all who read it, since moving it is most of a convolution's time. The sum
/// that runs through a transformer stays wide: it would be rounded anew in every layer.
bool reads_narrow_input(const Node& node, const Precision& precision) {
  return product_of(node.op) || is_pool(node.op) ||
         (precision.fp8_attention && std::holds_alternative<Attention>(node.op));
}
bool reads_narrow_residual(const Node& node) { return std::holds_alternative<Conv>(node.op); }

struct Readers {
  bool narrow = false;
  bool wide = false;
};

std::vector<Readers> readers_of(const Graph& graph, const Precision& precision) {
  std::vector<Readers> readers(graph.nodes.size());
  const auto note = [&](Tensor tensor, bool narrow) {
    if (tensor >= 0) (narrow ? readers[tensor].narrow : readers[tensor].wide) = true;
  };
  for (const Node& node : graph.nodes) {
    note(node.input, reads_narrow_input(node, precision));
    note(node.residual, reads_narrow_residual(node));
  }
  return readers;
}

/// Also among fp8 tensors, whose three bits would put bands into an image.
Format pixel_format(const ImageConv& stem) {
  float largest = 0;
  for (std::size_t colour = 0; colour < stem.mean.size(); ++colour)
    largest = std::max(largest, std::max(stem.mean[colour], 1 - stem.mean[colour]) / stem.deviation[colour]);
  return {DataType::int8, scale_for(largest, DataType::int8)};
}

float range_of(const std::string& name, const Precision& precision) {
  return precision.ranges.empty() ? 1 : precision.ranges.at(name);
}

float fp8_scale(float range) { return scale_for(fp8_headroom * range, DataType::fp8); }

Fp8Cache fp8_cache_of(const Node& node, const Precision& precision) {
  return {.key_scale = fp8_scale(range_of(cached_keys_of(node.name), precision)),
          .value_scale = fp8_scale(range_of(cached_values_of(node.name), precision))};
}

Held held(const Node& node, const Fit& fit) {
  const auto found = fit.find(node.name);
  return found == fit.end() ? Held::as_usual : found->second.output;
}

Format narrow_output(const Node& node, const Precision& precision) {
  if (std::holds_alternative<MaxPool>(node.op)) return node.formats.input;
  const float range = range_of(node.name, precision);
  // Signed even after a ReLU, since only signed integers can lead to fp8 on a GPU.
  if (held(node, precision.fit) == Held::in_int8) return {DataType::int8, scale_for(range, DataType::int8)};
  if (precision.products == DataType::fp8) return {DataType::fp8, fp8_scale(range)};
  const auto product = product_of(node.op);
  const DataType type = product && product->activation == Activation::relu ? DataType::uint8 : DataType::int8;
  return {type, scale_for(range, type)};
}

/// Dispatch rows have scales of their own, so they need no calibration.
void mark_dispatch_rows(Node& node, DataType type) {
  const auto* exchange = std::get_if<Exchange>(&node.op);
  const bool carries = exchange != nullptr && exchange->kind == ExchangeKind::all_gather;
  if (carries || std::holds_alternative<Experts>(node.op)) node.formats.input = type;
  if (carries || std::holds_alternative<Route>(node.op)) node.formats.output = type;
}

}  // namespace

Graph in_precision(Graph graph, const Precision& precision) {
  graph = fitted(std::move(graph), precision.fit);
  for (Node& node : graph.nodes) {
    node.formats = precision.wide;
    if (precision.fp8_cache && std::holds_alternative<PagedAttention>(node.op))
      node.formats.fp8_cache = fp8_cache_of(node, precision);
    if (auto* checksum = std::get_if<Checksum>(&node.op); checksum != nullptr && node.input >= 0)
      checksum->words_per_row = op_cost(graph[node.input].op).outputs * size_of(precision.wide) / 4;
  }
  if (!is_8_bit(precision.products)) return graph;
  const std::vector<Readers> readers = readers_of(graph, precision);
  for (Tensor tensor = 0; Node& node : graph.nodes) {
    Formats& formats = node.formats;
    if (const auto* stem = std::get_if<ImageConv>(&node.op))
      formats.input = pixel_format(*stem);
    else if (reads_narrow_input(node, precision))
      formats.input = graph[node.input].formats.output;
    if (node.residual >= 0 && reads_narrow_residual(node))
      formats.residual = graph[node.residual].formats.output;
    if (readers[tensor].narrow && held(node, precision.fit) != Held::wide) {
      formats.output = narrow_output(node, precision);
      formats.wide_copy = readers[tensor].wide;
    }
    mark_dispatch_rows(node, precision.products);
    ++tensor;
  }
  return graph;
}

std::string eight_bit_obstacle(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto product = product_of(node.op);
    if (!product) continue;
    for (const int channels : {product->in_channels, product->out_channels}) {
      if (channels % eight_bit_channel_step != 0) {
        return fmt::format("8 bits need widths that are multiples of {}, and {} has one of {}",
                           eight_bit_channel_step, node.name, channels);
      }
    }
  }
  return {};
}

}  // namespace hpinfer::models

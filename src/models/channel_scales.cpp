#include "models/channel_scales.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "models/fitted_graph.hpp"

namespace hpinfer::models {
namespace {

using namespace kernels;
using Channels = std::vector<float>;

void raise_to(Channels& values, const Channels& others) {
  std::ranges::transform(values, others, values.begin(), std::ranges::max);
}

/// Each over the largest, but no less than `least`.
Channels shares_of_largest(Channels values, float least) {
  const float largest = std::ranges::max(values);
  for (float& value : values) value = std::isnormal(largest) ? std::max(value / largest, least) : 1;
  return values;
}

// Feature maps

/// The convolution that adds the first shortcut, or `no_tensor` in a model that has none.
Tensor first_join(const Graph& graph) {
  for (Tensor tensor = 0; tensor < graph.size(); ++tensor) {
    if (std::holds_alternative<Conv>(graph[tensor].op) && graph[tensor].residual >= 0) return tensor;
  }
  return no_tensor;
}

/// By tensor, the first one whose channels it carries on, through pools and shortcuts.
std::vector<Tensor> channel_origins(const Graph& graph) {
  std::vector<Tensor> origins;
  for (const Node& node : graph.nodes) {
    if (std::holds_alternative<MaxPool>(node.op) || std::holds_alternative<AveragePool>(node.op))
      origins.push_back(origins[node.input]);
    else
      origins.push_back(node.residual >= 0 ? origins[node.residual] : static_cast<Tensor>(origins.size()));
  }
  return origins;
}

/// The maps that begin in the first block carry the image's brightness, which three bits turn into bands.
/// Noise shows the ranges of their channels, as it does not for the later ones, which answer to objects.
void fit_first_block(const Graph& graph, const ChannelRanges& channels, Precision& precision) {
  constexpr float least_scale = 1.0F / 8;
  const Tensor join = first_join(graph);
  const std::vector<Tensor> origins = channel_origins(graph);
  const bool in_fp8 = precision.products == DataType::fp8;
  // Where the first shortcut is the stem's own map, that is in fp8, and no product leads from fp8 to int8.
  if (join == no_tensor || (in_fp8 && std::holds_alternative<ImageConv>(graph[origins[join]].op))) return;
  for (Tensor origin = checksum_tensor + 1; origin < join; ++origin) {
    if (origins[origin] != origin || (in_fp8 && origin == origins[join])) continue;
    Channels scales(output_channels(graph[origin].op));
    for (Tensor tensor = origin; tensor < graph.size(); ++tensor) {
      if (origins[tensor] == origin)
        raise_to(scales, shares_of_largest(channels.of(graph[tensor]), least_scale));
    }
    for (Tensor tensor = origin; tensor < graph.size(); ++tensor) {
      if (origins[tensor] == origin)
        precision.fit[graph[tensor].name] = {.channel_scales = scales,
                                             .output = in_fp8 ? Held::in_int8 : Held::as_usual};
    }
  }
}

/// Photographs go beyond what noise reaches in the small maps: by half at 14 x 14, and threefold at 7 x 7.
void leave_room_for_objects(const Graph& graph, Ranges& ranges) {
  constexpr float size_without_room = 21;
  for (const Node& node : graph.nodes) {
    if (const auto* conv = std::get_if<Conv>(&node.op))
      ranges.at(node.name) *= std::max(1.0F, size_without_room / static_cast<float>(conv->out_size()));
  }
}

// Transformers

bool is_norm(const Op& op) {
  return std::holds_alternative<LayerNorm>(op) || std::holds_alternative<RmsNorm>(op) ||
         std::holds_alternative<Embed>(op);
}

/// Whether a factor for each channel of the output can go into weights. None passes through GELU.
bool can_absorb_scales(const Op& op) {
  if (const auto* linear = std::get_if<Linear>(&op)) return linear->activation == Activation::relu;
  return std::holds_alternative<LayerNorm>(op) || std::holds_alternative<RmsNorm>(op) ||
         std::holds_alternative<GatedSilu>(op) || std::holds_alternative<Attention>(op) ||
         std::holds_alternative<PagedAttention>(op);
}

/// The root mean square of each column, with each row over its largest weight, as int8 holds it.
Channels column_sizes(const Linear& linear) {
  constexpr int sampled_rows = 512;
  const int stride = std::max(1, linear.out_features / sampled_rows);
  Channels sizes(linear.in_features);
  Channels row(linear.in_features);
  for (std::int64_t output = 0; output < linear.out_features; output += stride) {
    linear.weight.read(output * linear.in_features, row);
    for (float& weight : row) weight *= weight;
    std::ranges::transform(sizes, shares_of_largest(row, 0), sizes.begin(), std::plus());
  }
  for (float& size : sizes) size = std::sqrt(size);
  return shares_of_largest(sizes, 1.0F / 16);
}

/// Gives the heads that share a head of V the largest of their values.
void share_among_heads(const PagedAttention& op, Channels& values) {
  const int group = op.heads / op.kv_heads;
  const auto first_in_group = [&](int channel) {
    return channel - channel / op.head_size % group * op.head_size;
  };
  for (int channel = 0; channel < std::ssize(values); ++channel)
    values[first_in_group(channel)] = std::max(values[first_in_group(channel)], values[channel]);
  for (int channel = 0; channel < std::ssize(values); ++channel)
    values[channel] = values[first_in_group(channel)];
}

float quantile_of(Channels values, double share) {
  const auto place =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

/// A few samples leave many channels quiet that other text would not, so only those above this are told
/// apart.
float usual_range(const Channels& ranges) { return quantile_of(ranges, 0.9); }

/// Whether the outliers would leave the other values too few of int8's steps. With channel scales, the
/// weights that read them bear as much again. Some trained layers give a few tokens values in the thousands.
bool is_beyond_int8(const Op& writer, const Channels& ranges) {
  constexpr float bearable = 12;
  return std::ranges::max(ranges) >
         bearable * (can_absorb_scales(writer) ? bearable : 1) * usual_range(ranges);
}

/// Moves part of the outliers' size into the weights that read them, as in Xiao et al., "SmoothQuant" (2022).
Channels smoothing_scales(Channels ranges, const Channels& weights) {
  constexpr float moved_share = 0.65F;
  const float usual = usual_range(ranges);
  const float usual_weight = quantile_of(weights, 0.5);
  for (std::size_t channel = 0; channel < ranges.size(); ++channel) {
    ranges[channel] = std::pow(std::max(ranges[channel] / usual, 1.0F), moved_share) *
                      std::pow(usual_weight / weights[channel], 1 - moved_share);
  }
  return ranges;
}

void smooth_outliers(const Graph& graph, const ChannelRanges& channels, Fit& fit) {
  std::map<Tensor, Channels> read_by_products;
  for (const Node& node : graph.nodes) {
    const auto* linear = std::get_if<Linear>(&node.op);
    if (linear == nullptr || linear->fp32_output) continue;
    const Node& writer = graph[node.input];
    if (!std::isnormal(usual_range(channels.of(writer)))) continue;
    // What follows a norm may have to write 8 bits, which a wide product cannot.
    if (!is_norm(writer.op) && is_beyond_int8(writer.op, channels.of(writer)))
      fit[writer.name].output = Held::wide;
    else if (can_absorb_scales(writer.op))
      raise_to(read_by_products.try_emplace(node.input, linear->in_features).first->second,
               column_sizes(*linear));
  }
  for (auto& [tensor, weights] : read_by_products) {
    Channels ranges = channels.of(graph[tensor]);
    if (const auto* attention = std::get_if<PagedAttention>(&graph[tensor].op)) {
      share_among_heads(*attention, ranges);
      share_among_heads(*attention, weights);
    }
    fit[graph[tensor].name].channel_scales = smoothing_scales(ranges, weights);
  }
}

void rescale_ranges(const Graph& graph, const ChannelRanges& channels, Precision& precision) {
  const ByChannel scales = channel_scales_of(graph, precision.fit);
  const auto scaled_ranges = [&](Tensor tensor) {
    Channels ranges = channels.of(graph[tensor]);
    std::ranges::transform(ranges, scales[tensor], ranges.begin(), std::divides());
    return ranges;
  };
  for (Tensor tensor = 0; tensor < graph.size(); ++tensor) {
    if (scales[tensor].empty()) continue;
    const Node& node = graph[tensor];
    precision.ranges.at(node.name) = std::ranges::max(scaled_ranges(tensor));
    if (const auto* attention = std::get_if<PagedAttention>(&node.op)) {
      const Channels projected = scaled_ranges(node.input);
      precision.ranges.at(cached_values_of(node.name)) =
          std::ranges::max(std::span(projected).last(attention->kv_heads * attention->head_size));
    }
  }
}

}  // namespace

void ChannelRanges::observe(const Node& node, std::span<const float> output) {
  Channels& ranges = by_name_.try_emplace(node.name, output_channels(node.op)).first->second;
  for (; !output.empty(); output = output.subspan(ranges.size())) {
    for (std::size_t channel = 0; channel < ranges.size(); ++channel)
      ranges[channel] = std::max(ranges[channel], std::abs(output[channel]));
  }
}

void fit_scales(const Graph& graph, const ChannelRanges& channels, Precision& precision) {
  // Elsewhere fp8 gains nothing from scales: its precision is the same over a range of 28,000 to 1.
  const bool in_int8 = precision.products == DataType::int8;
  fit_first_block(graph, channels, precision);
  if (in_int8) smooth_outliers(graph, channels, precision.fit);
  rescale_ranges(graph, channels, precision);
  if (in_int8) leave_room_for_objects(graph, precision.ranges);
}

}  // namespace hpinfer::models

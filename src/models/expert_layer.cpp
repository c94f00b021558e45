#include "models/expert_layer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/routing.hpp"
#include "models/weight_views.hpp"

namespace hpinfer::models {
namespace {

using kernels::Exchange;
using kernels::ExchangeKind;
using kernels::Weights;

/// Finds one layer's experts in a source, and cuts out a tensor share of each.
class ExpertTensors {
 public:
  ExpertTensors(const DecoderConfig& config, Share tensor, const ExpertLayer& layer,
                const WeightSource& source)
      : prefix_(layer.name),
        experts_(config.experts),
        width_(config.width),
        inner_width_(config.inner_width),
        own_{inner_width_ / tensor.count * tensor.index, inner_width_ / tensor.count},
        // A weighted mean of the picks' outputs is smaller than one of them.
        down_gain_(layer.seeded_gain * std::sqrt(static_cast<float>(config.top_k + 1) / 2)),
        names_(config.traits().expert_names.front()) {
    const ExpertNames& other = config.traits().expert_names.back();
    if (!source.has(name_of(names_.down, 0)) && source.has(name_of(other.down, 0))) names_ = other;
  }

  [[nodiscard]] kernels::Linear router(WeightSource& source) const {
    return {.in_features = width_,
            .out_features = experts_,
            .weight = source.parameter(name_of(names_.router, 0), {experts_, width_}, keeping(1, width_)),
            .fp32_output = true};
  }

  [[nodiscard]] kernels::Expert expert(WeightSource& source, int expert) const {
    const auto tensor = [&](std::string_view name, int rows, int columns, float gain) {
      const Bell bell = keeping(gain, columns);
      return names_.up.empty() ? source.slice(name_of(name, 0), {experts_, rows, columns}, bell, expert)
                               : source.parameter(name_of(name, expert), {rows, columns}, bell);
    };
    const auto own_rows = [&](const Weights& whole, int first) {
      return block(whole, width_, {first + own_.first, own_.count}, {0, width_});
    };
    const Weights gate = tensor(names_.gate, (names_.up.empty() ? 2 : 1) * inner_width_, width_, 1);
    const Weights up = names_.up.empty() ? own_rows(gate, inner_width_)
                                         : own_rows(tensor(names_.up, inner_width_, width_, 1), 0);
    return {stacked({own_rows(gate, 0), up}),
            block(tensor(names_.down, width_, inner_width_, down_gain_), inner_width_, {0, width_}, own_)};
  }

 private:
  static Bell keeping(float gain, int in_features) {
    return {0, gain / std::sqrt(static_cast<float>(in_features))};
  }
  [[nodiscard]] std::string name_of(std::string_view pattern, int expert) const {
    return prefix_ + fmt::format(fmt::runtime(pattern), expert);
  }

  std::string prefix_;
  int experts_;
  int width_;
  int inner_width_;
  Range own_;
  float down_gain_;
  ExpertNames names_;
};

/// With `skewed`, the n-th most popular expert is drawn in proportion to n^-1.2. Each layer has its own
/// order.
std::vector<std::uint32_t> draw_costs(records::Routing routing, int experts, kernels::RandomKey order) {
  constexpr double skew = 1.2;
  if (routing == records::Routing::model) return {};
  std::vector<std::uint32_t> costs(experts, 1);
  if (routing == records::Routing::balanced) return costs;
  for (std::uint32_t place = 0; place < costs.size(); ++place) {
    costs[place] = static_cast<std::uint32_t>(std::lround(16 * std::pow(place + 1, skew)));
    std::swap(costs[place], costs[kernels::random_below(order, place, place + 1)]);
  }
  return costs;
}

}  // namespace

Tensor add_experts(Graph& graph, const DecoderConfig& config, const ParallelLayout& layout,
                   const ExpertLayer& layer, WeightSource& source, Tensor input, Tensor residual) {
  const ExpertTensors tensors(config, layout.tensor, layer, source);
  const auto key = [&](const char* use) { return kernels::random_key(source.seed(), use).with(layer.index); };
  const kernels::Route route{
      .width = config.width,
      .experts = config.experts,
      .top_k = config.top_k,
      .renormalises = config.renormalises,
      .gain = config.multipliers.branch,
      .draw_costs = draw_costs(layer.routing, config.experts, key("popular experts")),
      .draw_key = key("routing"),
      .mark = [tensors, source](int expert) mutable { return mark_of(tensors.expert(source, expert)); },
      .layer = layer.in_stage.index,
      .layers = layer.in_stage.count};
  const int ranks = layout.expert.count;
  const int count = config.experts / ranks;
  kernels::Experts experts{.width = config.width,
                           .inner_width = config.inner_width / layout.tensor.count,
                           .top_k = config.top_k,
                           .first_expert = layout.expert.index * count,
                           .all_experts = config.experts,
                           .ranks = ranks,
                           .rank = layout.expert.index};
  for (int slot = 0; slot < count; ++slot)
    experts.experts.push_back(tensors.expert(source, experts.first_expert + slot));

  const Tensor logits = graph.add(layer.name + "router", tensors.router(source), input);
  Tensor rows = graph.add(layer.name + "route", route, input, logits);
  const auto exchange = [&](const char* name, const Exchange& op) {
    if (ranks > 1) rows = graph.add(layer.name + name, op, rows);
  };
  exchange("dispatch",
           {ExchangeKind::all_gather, ranks, config.width, kernels::dispatch_trailer_bytes(config.top_k)});
  rows = graph.add(layer.name + "experts", std::move(experts), rows);
  exchange("combine", {ExchangeKind::reduce_scatter, ranks, config.width + kernels::receipt_columns});
  return graph.add(layer.name + "collect", kernels::Collect{config.width, residual != no_tensor}, rows,
                   residual);
}

}  // namespace hpinfer::models

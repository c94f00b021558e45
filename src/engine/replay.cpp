#include "engine/replay.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "engine/host_pass.hpp"
#include "kernels/host/dispatch_row.hpp"
#include "models/decoder.hpp"

namespace hpinfer::engine {
namespace {

int rows_of(const RoutedSample& sample) {
  const models::TextRequest request(sample.check_sample);
  return static_cast<int>(request.prompt.size() + request.forced.size()) - 1;
}

bool are_well_formed(std::span<const std::int16_t> picks, const models::Mixture& mixture, std::size_t count) {
  if (picks.size() != count * mixture.top_k) return false;
  for (; !picks.empty(); picks = picks.subspan(mixture.top_k)) {
    const std::set<int> experts(picks.begin(), picks.begin() + mixture.top_k);
    if (std::ssize(experts) < mixture.top_k || *experts.begin() < 0 || *experts.rbegin() >= mixture.experts)
      return false;
  }
  return true;
}

/// Within a row, and over all rows, since a few experts' logits can lie close together by chance.
double deviation_of(std::span<const float> logits, int experts) {
  double squares = 0;
  for (auto rest = logits; !rest.empty(); rest = rest.subspan(experts)) {
    const double mean = std::reduce(rest.begin(), rest.begin() + experts, 0.0) / experts;
    for (const float logit : rest.first(experts)) squares += (logit - mean) * (logit - mean);
  }
  return std::sqrt(squares / static_cast<double>(logits.size()));
}

/// Puts one sample's picks in place of those that the host has just made, from `first_row` on.
void follow_picks(const kernels::Route& route, const kernels::Operands& operands, std::int64_t first_row,
                  const RoutedSample& sample, Replayed& replayed) {
  using enum kernels::DataType;
  const int rows = rows_of(sample);
  const std::span all_logits(static_cast<const float*>(operands.residual) + first_row * route.experts,
                             rows * route.experts);
  const double deviation = deviation_of(all_logits, route.experts);
  for (std::int64_t token = 0; token < rows; ++token) {
    const std::int64_t row = first_row + token;
    const auto logits = all_logits.subspan(token * route.experts, route.experts);
    const auto own = kernels::host::DispatchRow(operands.output, row, route.width, route.top_k, fp32).picks();
    const float last_own = logits[own.back().expert];
    std::vector<kernels::Pick> picks;
    for (const int expert :
         std::span(sample.picks).subspan((token * route.layers + route.layer) * route.top_k, route.top_k)) {
      picks.push_back({expert});
      if (logits[expert] >= last_own) continue;
      ++replayed.differing_picks;
      replayed.pick_error = std::max(replayed.pick_error, (last_own - logits[expert]) / deviation);
    }
    kernels::host::weigh_picks(route, logits, picks);
    kernels::host::write_dispatch_row(
        std::span(static_cast<const float*>(operands.input) + row * route.width, route.width), picks, fp32,
        static_cast<std::byte*>(operands.output) + row * dispatch_row_bytes(route.width, route.top_k, fp32));
  }
}

}  // namespace

std::vector<Replayed> replay(const models::Model& model, std::span<const RoutedSample> samples, int threads,
                             const Heartbeat& heartbeat, bool fp8_weights) {
  const models::Decoder& decoder = *model.decoder();
  std::vector<Replayed> replayed(samples.size());
  std::vector<std::vector<std::byte>> texts;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    texts.push_back(samples[index].check_sample);
    if (!are_well_formed(samples[index].picks, *decoder.mixture(),
                         rows_of(samples[index]) * decoder.layers()))
      replayed[index].pick_error = std::numeric_limits<double>::infinity();
  }
  const auto observe = [&](const models::Node& node, const kernels::Shape& /*shape*/,
                           const kernels::Operands& operands) {
    const auto* route = std::get_if<kernels::Route>(&node.op);
    if (route == nullptr) return;
    std::int64_t first_row = 0;
    for (std::size_t index = 0; index < samples.size(); first_row += rows_of(samples[index++])) {
      if (std::isfinite(replayed[index].pick_error))
        follow_picks(*route, operands, first_row, samples[index], replayed[index]);
    }
  };
  HostPass::Outputs outputs = HostPass({threads, heartbeat, fp8_weights, {}, observe}).outputs(model, texts);
  for (std::size_t index = 0; index < samples.size(); ++index)
    replayed[index].logits = std::move(outputs[index]);
  return replayed;
}

}  // namespace hpinfer::engine

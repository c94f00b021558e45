// The ranges that 8 bits need, and the fit of a trained model.
#include <algorithm>
#include <cmath>

#include "engine/host_pass.hpp"
#include "models/bias_correction.hpp"
#include "models/channel_scales.hpp"
#include "models/decoder.hpp"

namespace hpinfer::engine {
namespace {

/// The reference backend's cache has rows [K, V][kv_heads][head_size], and zeros where no token is.
void note_cache_ranges(const std::string& name, const kernels::PagedAttention& op, const float* cache,
                       models::Ranges& ranges) {
  const std::int64_t width = std::int64_t{op.kv_heads} * op.head_size;
  float& keys = ranges[models::cached_keys_of(name)];
  float& values = ranges[models::cached_values_of(name)];
  for (std::int64_t first = 0; first < op.cache_pages * op.page_elements(); first += 2 * width) {
    for (std::int64_t index = first; index < first + width; ++index) {
      keys = std::max(keys, std::abs(cache[index]));
      values = std::max(values, std::abs(cache[index + width]));
    }
  }
}

using OutputObserver = std::function<void(const models::Node&, std::span<const float> output)>;

/// One pass over the calibration's samples, which also shows `observe` each tensor that has a range.
models::Ranges measure_ranges(const models::Model& model, HostPass::Setup setup,
                              const OutputObserver& observe) {
  constexpr int calibration_samples = 4;
  std::vector<std::vector<std::byte>> samples = model.check_samples();
  // A language model's prompts would take the host minutes.
  for (int index = 0; index < calibration_samples && model.decoder() == nullptr; ++index)
    samples.push_back(model.sample(index));
  models::Ranges ranges;
  setup.observe = [&](const models::Node& node, const kernels::Shape& shape,
                      const kernels::Operands& operands) {
    if (std::holds_alternative<kernels::Route>(node.op)) return;  // its rows have scales of their own
    if (const auto* attention = std::get_if<kernels::PagedAttention>(&node.op))
      note_cache_ranges(node.name, *attention, static_cast<const float*>(operands.cache), ranges);
    const std::span output(static_cast<const float*>(operands.output),
                           models::output_elements(node.op, shape));
    float& range = ranges[node.name];
    for (const float value : output) range = std::max(range, std::abs(value));
    if (observe) observe(node, output);
  };
  std::ignore = HostPass(std::move(setup)).outputs(model, samples);
  return ranges;
}

}  // namespace

models::Ranges calibrate(const models::Model& model, int threads, const Heartbeat& heartbeat,
                         const SharedExperts& shared) {
  return measure_ranges(model, {threads, heartbeat, false, shared}, {});
}

models::Precision with_calibration(const models::Model& model, models::Precision precision, int threads,
                                   const Heartbeat& heartbeat, const SharedExperts& shared) {
  if (!precision.needs_ranges()) return precision;
  const HostPass::Setup setup{threads, heartbeat, false, shared};
  if (!is_trained(model) || !is_8_bit(precision.products)) {
    precision.ranges = measure_ranges(model, setup, {});
    return precision;
  }
  const models::Graph graph = model.graph();
  models::ChannelRanges channels;
  precision.ranges =
      measure_ranges(model, setup, std::bind_front(&models::ChannelRanges::observe, &channels));
  fit_scales(graph, channels, precision);
  // Language models have few biases, and each shard rounds its weights in its own way.
  if (model.decoder() != nullptr) return precision;
  models::BiasCorrection correction(graph, precision);
  measure_ranges(model, setup, std::bind_front(&models::BiasCorrection::observe, &correction));
  correction.add_shifts(precision.fit, heartbeat);
  return precision;
}

}  // namespace hpinfer::engine

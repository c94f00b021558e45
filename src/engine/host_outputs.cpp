// The answers that the output check expects, and the ranges that 8 bits need.
#include <algorithm>
#include <cmath>

#include "engine/host_pass.hpp"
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

}  // namespace

HostPass::Outputs host_outputs(const models::Model& model, HostPass::Samples samples, int threads,
                               const Heartbeat& heartbeat, bool fp8_weights, const SharedExperts& shared) {
  return HostPass({threads, heartbeat, fp8_weights, shared}).outputs(model, samples);
}

models::Ranges calibrate(const models::Model& model, int threads, const Heartbeat& heartbeat,
                         const SharedExperts& shared) {
  constexpr int calibration_samples = 4;
  std::vector<std::vector<std::byte>> samples = model.check_samples();
  // A language model's prompts would take the host minutes.
  for (int index = 0; index < calibration_samples && model.decoder() == nullptr; ++index)
    samples.push_back(model.sample(index));
  models::Ranges ranges;
  const auto observe = [&](const models::Node& node, const kernels::Shape& shape,
                           const kernels::Operands& operands) {
    if (std::holds_alternative<kernels::Route>(node.op)) return;  // its rows have scales of their own
    if (const auto* attention = std::get_if<kernels::PagedAttention>(&node.op))
      note_cache_ranges(node.name, *attention, static_cast<const float*>(operands.cache), ranges);
    float& range = ranges[node.name];
    for (const float value :
         std::span(static_cast<float*>(operands.output), models::output_elements(node.op, shape)))
      range = std::max(range, std::abs(value));
  };
  std::ignore = HostPass({threads, heartbeat, false, shared, observe}).outputs(model, samples);
  return ranges;
}

}  // namespace hpinfer::engine

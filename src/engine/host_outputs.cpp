// The answers that the output check expects, and the ranges that 8 bits need.
#include <algorithm>
#include <cmath>

#include "engine/host_pass.hpp"
#include "models/decoder.hpp"

namespace hpinfer::engine {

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
    float& range = ranges[node.name];
    for (const float value :
         std::span(static_cast<float*>(operands.output), models::output_elements(node.op, shape)))
      range = std::max(range, std::abs(value));
  };
  std::ignore = HostPass({threads, heartbeat, false, shared, observe}).outputs(model, samples);
  return ranges;
}

}  // namespace hpinfer::engine

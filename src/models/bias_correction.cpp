#include "models/bias_correction.hpp"

#include <algorithm>

#include "kernels/conversion.hpp"
#include "kernels/host/weight_scaling.hpp"
#include "models/fitted_graph.hpp"

namespace hpinfer::models {
namespace {

/// The mean of one output of a product, but for its bias. A convolution's padding is left out of account.
double mean_product(const kernels::Weights& weights, std::int64_t depth, int output,
                    std::span<const double> input_means) {
  std::vector<float> row(depth);
  weights.read(output * depth, row);
  double sum = 0;
  for (std::size_t first = 0; first < row.size(); first += input_means.size()) {
    for (std::size_t channel = 0; channel < input_means.size(); ++channel)
      sum += row[first + channel] * input_means[channel];
  }
  return sum;
}

}  // namespace

BiasCorrection::BiasCorrection(const Graph& graph, const Precision& precision)
    : fit_(precision.fit), planned_(in_precision(graph, precision)) {}

void BiasCorrection::observe(const Node& node, std::span<const float> output) {
  const kernels::Format format = std::ranges::find(planned_.nodes, node.name, &Node::name)->formats.output;
  if (!format.narrow()) return;
  const std::size_t channels = output_channels(node.op);
  std::vector<float> scales = fit_[node.name].channel_scales;
  scales.resize(channels, 1);
  const double share = static_cast<double>(channels) / static_cast<double>(output.size());
  Means& means = means_[node.name] = {std::vector<double>(channels), std::vector<double>(channels)};
  std::vector<float> row(channels);
  const auto add_row = [&](std::vector<double>& sums) {
    for (std::size_t channel = 0; channel < channels; ++channel) sums[channel] += share * row[channel];
  };
  for (; !output.empty(); output = output.subspan(channels)) {
    std::ranges::transform(output.first(channels), scales, row.begin(), std::divides());
    add_row(means.exact);
    // In fp8 the host's answers have the shifts too, and the host rounds only the weights.
    if (format.type != kernels::DataType::fp8) kernels::round_to(format, row);
    add_row(means.rounded);
  }
}

void BiasCorrection::add_shifts(Fit& fit, const std::function<void()>& heartbeat) const {
  for (Node node : planned_.nodes) {
    const ProductWeights product = product_weights(node.op);
    if (product.weight == nullptr || node.input < 0 || !node.formats.input.narrow()) continue;
    const Means& input = means_.at(planned_[node.input].name);
    const kernels::Weights rounded =
        kernels::host::ScaledWeights(*product.weight, product.outputs, weight_type(node.formats.input.type))
            .rounded;
    const std::int64_t depth = rounded.count / product.outputs;
    std::vector<float>& shifts = fit[node.name].bias_shifts;
    for (int output = 0; output < product.outputs; ++output) {
      shifts.push_back(static_cast<float>(mean_product(*product.weight, depth, output, input.exact) -
                                          mean_product(rounded, depth, output, input.rounded)));
    }
    if (heartbeat) heartbeat();
  }
}

}  // namespace hpinfer::models

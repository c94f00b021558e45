// A graph with a `Fit` folded into its weights, so that no kernel needs to know of it.
#pragma once

#include <vector>

#include "models/fit.hpp"
#include "models/graph.hpp"

namespace hpinfer::models {

/// By tensor, a value for each channel; or none.
using ByChannel = std::vector<std::vector<float>>;

/// The scales of this shard's channels. An attention's are also those of V, and a gate's those of `up`.
ByChannel channel_scales_of(const Graph& graph, const Fit& fit);

/// Apart from the bias shifts, it has the same answers in fp32. A norm whose output is scaled, and is also a
/// residual, gets a second node for that.
Graph fitted(Graph graph, const Fit& fit);

/// The parts of a convolution or linear layer. The weights have a row for each output, in which the channels
/// of the input come last.
struct ProductWeights {
  kernels::Weights* weight = nullptr;  ///< null for other ops
  kernels::Weights* bias = nullptr;
  int outputs = 0;
};
ProductWeights product_weights(kernels::Op& op);

}  // namespace hpinfer::models

// Rounding moves the mean of a product's output, most of all where its input has channels that hardly vary.
// A shift of the bias takes that back, as in Nagel et al., "Data-Free Quantization" (2019).
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "models/graph.hpp"
#include "models/precision.hpp"

namespace hpinfer::models {

class BiasCorrection {
 public:
  /// `graph` is a whole model. `precision` has its ranges and channel scales.
  BiasCorrection(const Graph& graph, const Precision& precision);

  /// What a node of `graph` wrote for all the calibration's samples.
  void observe(const Node& node, std::span<const float> output);
  /// Once every node has been observed. It calls `heartbeat` for each product.
  void add_shifts(Fit& fit, const std::function<void()>& heartbeat) const;

 private:
  /// By channel, in the units of the fitted graph.
  struct Means {
    std::vector<double> exact;
    std::vector<double> rounded;
  };

  Fit fit_;
  Graph planned_;
  std::map<std::string, Means> means_;
};

}  // namespace hpinfer::models

// Chooses a trained model's scales. docs/reference/eight-bit.md has the reasons and the measurements.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "models/graph.hpp"
#include "models/precision.hpp"

namespace hpinfer::models {

/// The largest magnitude in each channel of each tensor.
class ChannelRanges {
 public:
  void observe(const Node& node, std::span<const float> output);
  [[nodiscard]] const std::vector<float>& of(const Node& node) const { return by_name_.at(node.name); }

 private:
  std::map<std::string, std::vector<float>> by_name_;
};

/// Gives `precision`, which has the ranges of the whole `graph`, a fit without bias shifts, and the ranges
/// that follow from it.
void fit_scales(const Graph& graph, const ChannelRanges& channels, Precision& precision);

}  // namespace hpinfer::models

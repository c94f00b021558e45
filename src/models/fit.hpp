// What calibration changes in a trained model, so that 8 bits serve it. Seeded weights have none of it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace hpinfer::models {

/// The type of a tensor that would have that of the products.
enum class Held : std::uint8_t { as_usual, in_int8, wide };

struct NodeFit {
  /// Each channel of the output is held over its scale. They are those of the whole model, not of a shard.
  std::vector<float> channel_scales;
  std::vector<float> bias_shifts;  ///< added after the scaling
  Held output = Held::as_usual;
};

/// By node's name.
using Fit = std::map<std::string, NodeFit>;

/// A sentence for the result; empty if `fit` is.
std::string describe(const Fit& fit);

}  // namespace hpinfer::models

// Which of a graph's tensors go into 8 bits, and with what scales.
#pragma once

#include <map>
#include <string>

#include "kernels/device.hpp"
#include "models/fit.hpp"

namespace hpinfer::models {

struct Graph;

using Ranges = std::map<std::string, float>;

// The names, among `Ranges`, of what a `PagedAttention` puts into its cache.
inline std::string cached_keys_of(const std::string& node) { return node + " keys"; }
inline std::string cached_values_of(const std::string& node) { return node + " values"; }

struct Precision {
  // NOLINTNEXTLINE(misc-explicit-constructor): a type alone is the usual case
  Precision(kernels::DataType all = kernels::DataType::fp32) : products(all), wide(all) {}
  /// `other` holds what does not go into 8 bits, and counts only if `asked` has 8.
  Precision(kernels::DataType asked, kernels::DataType other)
      : products(asked), wide(is_8_bit(asked) ? other : asked) {}

  kernels::DataType products;  ///< of the convolutions and linear layers, but for the head
  kernels::DataType wide;
  /// In 8 bits, by node's name: the largest magnitude that calibration met. Planning memory needs none.
  Ranges ranges;
  Fit fit;                     ///< `ranges` are those of the fitted graph
  bool fp8_attention = false;  ///< of each `Attention`, beside products in fp8
  bool fp8_cache = false;      ///< of each `PagedAttention`, beside any products

  [[nodiscard]] bool needs_ranges() const { return is_8_bit(products) || fp8_cache; }
};

/// `graph` with its fit, and the formats of its nodes set.
Graph in_precision(Graph graph, const Precision& precision);

/// Why `graph` cannot run in 8 bits; empty if it can.
std::string eight_bit_obstacle(const Graph& graph);

}  // namespace hpinfer::models

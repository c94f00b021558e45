#include "models/fit.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace hpinfer::models {

std::string describe(const Fit& fit) {
  if (fit.empty()) return {};
  const auto count = [&](const auto& is_one) {
    return std::ranges::count_if(fit | std::views::values, is_one);
  };
  std::vector<std::string> changes;
  const auto list = [&](const char* what, std::ptrdiff_t number) {
    if (number > 0) changes.push_back(fmt::format("{}: {}.", what, number));
  };
  list("Tensors with a scale for each channel",
       count([](const NodeFit& node) { return !node.channel_scales.empty(); }));
  list("Biases corrected for rounding", count([](const NodeFit& node) { return !node.bias_shifts.empty(); }));
  list("Feature maps in int8 instead of fp8",
       count([](const NodeFit& node) { return node.output == Held::in_int8; }));
  list("Products that stay wide", count([](const NodeFit& node) { return node.output == Held::wide; }));
  return fmt::format("The 8-bit scales are fitted to the checkpoint, and are not ruleset 1's. {}",
                     fmt::join(changes, " "));
}

}  // namespace hpinfer::models

#include "kernels/cuda/switches.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <span>
#include <sstream>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using Names = std::set<std::string_view>;

/// In the order of `Feature`.
constexpr auto feature_names = std::to_array<std::string_view>(
    {"early-starts", "cudnn-conv", "cudnn-attention", "cudnn-experts", "cublaslt", "few-rows", "warp-tiles",
     "warpgroup-tiles", "flash", "sub-batches"});

/// In the order of `UnprovenKernel`, and then the word for all of them.
constexpr auto unproven_names = std::to_array<std::string_view>(
    {"pooled-stem", "bottleneck", "gated-product", "rotated-product", "fp8-flash", "library-passes", "all"});

Names names_in(const char* variable, std::span<const std::string_view> known) {
  const char* const setting = std::getenv(variable);
  if (setting == nullptr) return {};
  std::string list = setting;
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  Names names;
  for (std::string word; words >> word;) {
    const auto found = std::ranges::find(known, word);
    if (found == known.end())
      throw BadSetting(fmt::format("{}: '{}' is not one of {}", variable, word, fmt::join(known, ", ")));
    names.insert(*found);
  }
  return names;
}

Names disabled_names() { return names_in("HPINFER_DISABLE", feature_names); }

Names enabled_names() {
  const Names names = names_in("HPINFER_ENABLE", unproven_names);
  return names.contains(unproven_names.back()) ? Names(unproven_names.begin(), unproven_names.end() - 1)
                                               : names;
}

}  // namespace

bool is_disabled(Feature feature) {
  return disabled_names().contains(feature_names.at(static_cast<std::size_t>(feature)));
}

bool is_enabled(UnprovenKernel kernel) {
  return enabled_names().contains(unproven_names.at(static_cast<std::size_t>(kernel)));
}

std::string disabled_features() { return fmt::to_string(fmt::join(disabled_names(), ", ")); }

std::string enabled_kernels() { return fmt::to_string(fmt::join(enabled_names(), ", ")); }

}  // namespace hpinfer::kernels::cuda

#include "kernels/cuda/switches.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <sstream>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// In the order of `Feature`.
constexpr auto feature_names =
    std::to_array<std::string_view>({"early-starts", "cudnn-conv", "cudnn-attention", "cudnn-experts",
                                     "cublaslt", "few-rows", "warp-tiles", "warpgroup-tiles", "flash"});

std::set<std::string_view> disabled_names() {
  const char* const setting = std::getenv("HPINFER_DISABLE");
  if (setting == nullptr) return {};
  std::string list = setting;
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::set<std::string_view> names;
  for (std::string word; words >> word;) {
    const auto* const known = std::ranges::find(feature_names, word);
    if (known == feature_names.end()) {
      throw BadSetting(
          fmt::format("HPINFER_DISABLE: '{}' is not one of {}", word, fmt::join(feature_names, ", ")));
    }
    names.insert(*known);
  }
  return names;
}

}  // namespace

bool is_disabled(Feature feature) {
  return disabled_names().contains(feature_names.at(static_cast<std::size_t>(feature)));
}

std::string disabled_features() { return fmt::to_string(fmt::join(disabled_names(), ", ")); }

}  // namespace hpinfer::kernels::cuda

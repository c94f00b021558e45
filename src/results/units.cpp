#include "results/units.hpp"

#include <array>
#include <utility>

namespace hpinfer::results {

std::string_view unit_of(std::string_view name) {
  // The first that fits wins.
  constexpr auto suffixes = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"tflop_per_s", "TFLOP/s"},
      {"gflop_per_j", "GFLOP/J"},
      {"_per_kwh", "1/kWh"},
      {"_bits", "bit"},
      {"bytes_per_s", "B/s"},
      {"_per_s", "1/s"},
      {"_s", "s"},
      {"_ms", "ms"},
      {"_bytes", "B"},
      {"_flops", "FLOP"},
      {"_j", "J"},
      {"_w", "W"},
      {"_mhz", "MHz"},
      {"_c", "degC"},
  });
  for (const auto& [suffix, unit] : suffixes) {
    if (name.ends_with(suffix)) return unit;
  }
  return "1";
}

}  // namespace hpinfer::results

// Wide cases again, with the tensors in 8 bits that a model would have so.
#include <algorithm>
#include <array>
#include <string_view>

#include "kernels/conformance/draws.hpp"

namespace hpinfer::kernels::conformance {
namespace {

/// `positive` follows a ReLU, `both` has a wide copy, and `integer` is in int8 also beside fp8.
enum class Held : std::uint8_t { wide, narrow, positive, both, integer };

struct Variant {
  std::string_view name;
  Held input;
  Held residual;
  Held output;
};

using enum Held;
constexpr auto variants = std::to_array<Variant>({
    {"conv 1x1 + relu", positive, wide, positive},
    {"conv 1x1 + residual + relu", positive, narrow, positive},
    {"conv 1x1 + residual + relu", integer, narrow, positive},
    {"conv 1x1, stride 2", positive, wide, narrow},
    {"conv 3x3 + relu", narrow, wide, positive},
    {"conv 3x3, stride 2 + relu", positive, wide, positive},
    {"conv 3x3, 144 to 208 channels + residual + relu", positive, positive, positive},
    {"image conv 7x7, stride 2 + relu", narrow, wide, positive},
    {"max pool, even size", narrow, wide, narrow},
    {"average pool", positive, wide, wide},
    {"linear", narrow, wide, wide},
    {"linear + gelu", narrow, wide, narrow},
    {"linear + residual", narrow, wide, wide},
    {"linear without bias, 1 row", narrow, wide, wide},
    {"linear + residual, 3 deep rows", narrow, wide, wide},
    {"linear + bias + gelu, 7 rows", narrow, wide, narrow},
    {"layer norm, width 1024", wide, wide, both},
    {"embed", wide, wide, both},
    {"attention, head size 64", wide, wide, narrow},
    {"attention, head size 16", wide, wide, narrow},
    {"rms norm, width 4096", wide, wide, narrow},
    {"gated silu", wide, wide, narrow},
    {"paged attention, head size 32, groups of 8", wide, wide, narrow},
    {"paged attention, head size 128", wide, wide, narrow},
    {"paged attention, groups of 16, head norm", wide, wide, narrow},
    {"route by logits, with ties and NaN", wide, wide, narrow},
    {"route by draws, 128 experts", wide, wide, narrow},
    {"experts, few rows", narrow, wide, wide},
    {"experts, widths 80 and 48", narrow, wide, wide},
    {"experts, widths 336 and 144", narrow, wide, wide},
    {"experts, 300 uneven rows", narrow, wide, wide},
    {"experts of one rank among three", narrow, wide, wide},
    {"experts, damaged rows", narrow, wide, wide},
});

/// Each tensor has a range of its own. The output's cuts off a few values.
Format format_of(Held held, DataType precision, float range) {
  if (held == wide) return {};
  if (held == integer) precision = DataType::int8;
  const DataType type = held == positive && precision == DataType::int8 ? DataType::uint8 : precision;
  return {type, scale_for(range, type)};
}

}  // namespace

std::vector<OpCase> eight_bit_cases(const std::vector<OpCase>& wide_cases, DataType type) {
  std::vector<OpCase> cases;
  for (const Variant& variant : variants) {
    if (variant.input == integer && type != DataType::fp8) continue;
    OpCase made =
        wide_cases.at(std::ranges::find(wide_cases, variant.name, &OpCase::name) - wide_cases.begin());
    if (variant.input == integer) made.name += ", from int8";
    Formats& formats = made.narrowed;
    formats.input = format_of(variant.input, type, 3.3F);
    if (std::holds_alternative<ImageConv>(made.op)) formats.input = format_of(narrow, DataType::int8, 3.3F);
    formats.residual = format_of(variant.residual, type, 7);
    formats.output =
        std::holds_alternative<MaxPool>(made.op) ? formats.input : format_of(variant.output, type, 1.7F);
    formats.wide_copy = variant.output == both;
    for (OpCase& step : made.later) step.narrowed = formats;
    cases.push_back(std::move(made));
  }
  return cases;
}

}  // namespace hpinfer::kernels::conformance

// How an op's tensors are held: in a wide type, or in 8 bits with a scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "kernels/device.hpp"

namespace hpinfer::kernels {

/// The channel counts of an op that has 8-bit tensors are multiples of this.
inline constexpr int eight_bit_channel_step = 16;

/// A value is `scale` times its element. Rounding to 8 bits goes to the nearest element, also from beyond
/// the type's range.
struct Format {
  // NOLINTNEXTLINE(misc-explicit-constructor): a type alone is the usual case
  constexpr Format(DataType element = DataType::fp32, float step = 1) : type(element), scale(step) {}

  DataType type;
  float scale;  ///< 1 in a wide type

  [[nodiscard]] constexpr bool narrow() const { return is_8_bit(type); }
};

/// The scales of a KV cache whose elements are fp8.
struct Fp8Cache {
  float key_scale = 1;
  float value_scale = 1;
};

/// A convolution or linear layer whose input is in 8 bits multiplies in 8 bits, with its weights rounded
/// to their `weight_type` by `weight_scales`. The input of an `ImageConv` is then its normalised pixels.
///
/// Only those ops and the pools read 8 bits, and a `MaxPool` keeps its input's format. An `Attention` may
/// read fp8; it then writes fp8, and a backend may round its softmax's weights to fp8 too. The norms,
/// `Embed`, both attentions and `GatedSilu` can write 8 bits too. So can `Route`, for `Experts` to read, and
/// then each row has a scale of its own in place of the format's.
struct Formats {
  // NOLINTNEXTLINE(misc-explicit-constructor): a type alone is the usual case
  constexpr Formats(DataType all = DataType::fp32) : wide(all), input(all), residual(all), output(all) {}

  DataType wide;  ///< of everything else. Beside 8 bits it is the backend's default precision.
  Format input;
  Format residual;
  Format output;
  bool wide_copy = false;  ///< a norm or `Embed` with an 8-bit output also writes `Operands::wide_output`
  std::optional<Fp8Cache> fp8_cache;  ///< of a `PagedAttention`, beside any wide type; else its cache is wide

  [[nodiscard]] constexpr DataType cache_type() const { return fp8_cache ? DataType::fp8 : wide; }
  [[nodiscard]] constexpr bool any_narrow() const { return input.narrow() || output.narrow(); }
};

constexpr float largest_element(DataType type) {
  if (type == DataType::fp8) return 448;
  return type == DataType::uint8 ? 255 : 127;
}

/// How far `actual` is from `exact`, beyond what rounding to an 8-bit `format` explains.
inline float error_beyond_rounding(float actual, float exact, const Format& format) {
  if (!format.narrow()) return std::abs(actual - exact);
  const float most = format.scale * largest_element(format.type);
  const float least =
      format.type == DataType::uint8 ? 0 : -most - (format.type == DataType::int8 ? format.scale : 0);
  const float held = std::clamp(exact, least, most);
  const float step =
      format.type == DataType::fp8 ? std::max(std::abs(held) / 8, format.scale * 0x1p-9F) : format.scale;
  return std::max(std::abs(actual - held) - step / 2, 0.0F);
}

constexpr DataType weight_type(DataType input) { return input == DataType::uint8 ? DataType::int8 : input; }

/// The scale at which `type` reaches `largest`. That of fp8 is a power of two, so that its rounding hardly
/// depends on it.
inline float scale_for(float largest, DataType type) {
  const float scale = largest / largest_element(type);
  if (!std::isnormal(scale)) return 1;
  return type == DataType::fp8 ? std::exp2(std::ceil(std::log2(scale))) : scale;
}

/// From the largest magnitude in each output channel's weights to that channel's scale. fp8 has the range to
/// share one, which cuBLASLt needs.
inline std::vector<float> weight_scales(std::vector<float> largest, DataType type) {
  if (type == DataType::fp8) std::ranges::fill(largest, std::ranges::max(largest));
  for (float& value : largest) value = scale_for(value, type);
  return largest;
}

}  // namespace hpinfer::kernels

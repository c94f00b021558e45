// Kernels on plain arrays, for loading weights and checking plans. All addresses are the device's.
#pragma once

#include <cstdint>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cuda {

struct Elements {
  void* data = nullptr;
  DataType type = DataType::fp32;
  std::int64_t count = 0;
};

/// The elements at which plans are checked: all of a small array, else its ends and a scatter between them.
struct Spots {
  static constexpr int most = 4096;

  std::int64_t elements = 0;

  [[nodiscard]] constexpr int count() const { return elements < most ? static_cast<int>(elements) : most; }
  [[nodiscard]] constexpr std::int64_t operator[](int spot) const {
    if (elements <= most || spot == 0) return spot;
    if (spot == most - 1) return elements - 1;
    return static_cast<std::int64_t>((spot * 0x9E3779B97F4A7C15ULL) >> 16U) % elements;
  }
};

void round_floats(const float* from, const Elements& to, Stream& stream);

/// Writes the largest magnitude in each of `rows` equal rows of fp32.
void find_largest(const Elements& from, int rows, float* largest, Stream& stream);

/// Rounds each of `rows` equal rows to 8 bits, by its own scale.
void round_rows(const float* from, int rows, const float* scales, const Elements& to, Stream& stream);

/// Rounds fp16 values, times `factor`, to 8 bits. Their count is a multiple of 8.
void round_halves(const void* from, float factor, const Elements& to, Stream& stream);

/// Writes fp8 elements, times `scale`, in fp16. Their count is a multiple of 16.
void widen_fp8(const void* from, float scale, const Elements& to, Stream& stream);

/// `to` has as many elements as the block.
void generate(const SeededBlock& block, const Elements& to, Stream& stream);

/// Writes `factor` times the element at each of the `Spots`. Any element that is not finite makes the first
/// value NaN.
void sample_spots(const Elements& from, float* values, Stream& stream, float factor = 1);

}  // namespace hpinfer::kernels::cuda

// Arithmetic that the compiler can vectorise, for the functions marked HPINFER_VECTOR_CLONES.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

namespace hpinfer::kernels::cpu {

/// exp(x) to about a millionth of itself for ordinary x. It levels off beyond +-60, which keeps infinities
/// and slow subnormals out of the products that follow.
inline float vector_exp(float x) {
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  x = std::min(std::max(x, -60.0F), 60.0F);
  const float shifted = x * std::numbers::log2e_v<float> + rounder;
  const float rest = x - (shifted - rounder) * std::numbers::ln2_v<float>;
  const float series =
      1 +
      rest * (1 + rest * (1 / 2.0F + rest * (1 / 6.0F + rest * (1 / 24.0F +
                                                                rest * (1 / 120.0F + rest * (1 / 720.0F))))));
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127U) << 23U);
}

inline float vector_silu(float x) { return x / (1 + vector_exp(-x)); }

[[gnu::always_inline]] inline float inverse_root_mean_square(const float* values, std::size_t count,
                                                             float epsilon) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (std::size_t i = 0; i < count; ++i) squares += values[i] * values[i];
  return 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
}

}  // namespace hpinfer::kernels::cpu

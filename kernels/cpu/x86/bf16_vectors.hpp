// Steps on vectors of 512 bits, for functions marked HPINFER_AVX512_BF16.
#pragma once

// GCC 12 warns of the undefined vectors in its own intrinsics.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>

#include <algorithm>
#include <cstdint>

#include "kernels/formats.hpp"

#define HPINFER_AVX512_BF16 gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,prfchw")

// std::array drops the attributes of vector types.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace hpinfer::kernels::cpu::bf16 {

using Index = std::int64_t;

inline constexpr Index lanes = 16;

constexpr __mmask16 first_lanes(Index count) {
  return (1U << static_cast<unsigned>(std::clamp<Index>(count, 0, lanes))) - 1;
}

[[HPINFER_AVX512_BF16]] inline __m512i lane_numbers() {
  return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

/// Four perfect shuffles.
[[HPINFER_AVX512_BF16, gnu::always_inline]] inline void transpose(__m512i (&rows)[lanes]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(lanes / 2));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i shuffled[lanes];
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i)
      shuffled[i] = _mm512_permutex2var_epi32(rows[i / 2], i % 2 == 0 ? low : high, rows[i / 2 + lanes / 2]);
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i) rows[i] = shuffled[i];
  }
}

/// 2 to the power of x, which is not above 0, to a twentieth of bf16's rounding error. Tiny results become 0,
/// since subnormals are slow.
[[HPINFER_AVX512_BF16]] inline __m512 power_of_two(__m512 x) {
  const __m512 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  __m512 power = _mm512_fmadd_ps(fraction, _mm512_set1_ps(0.077067F), _mm512_set1_ps(0.227645F));
  power = _mm512_fmadd_ps(fraction, power, _mm512_set1_ps(0.695117F));
  power = _mm512_fmadd_ps(fraction, power, _mm512_set1_ps(1));
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, _mm512_set1_ps(-80), _CMP_NLE_UQ), power, x);
}

[[HPINFER_AVX512_BF16]] inline __m256i to_bf16(__m512 values) {
  return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values));
}

[[HPINFER_AVX512_BF16]] inline __m128i to_int8(__m512 values) {
  return _mm512_cvtsepi32_epi8(
      _mm512_cvtps_epi32(_mm512_min_ps(values, _mm512_set1_ps(largest_element(DataType::int8)))));
}

enum class Fold : std::uint8_t { largest, sum };

/// Lane i of the result has the lanes of `rows[i]`, folded into one. Each round halves a row's lanes.
template <Fold How, int Rounds = 4, Index Rows>
[[HPINFER_AVX512_BF16, gnu::always_inline]] inline __m512 fold_rows(const __m512 (&rows)[Rows]) {
  if constexpr (Rounds == 0) {
    return rows[0];
  } else {
    const __m512i evens = _mm512_slli_epi32(lane_numbers(), 1);
    const __m512i odds = _mm512_add_epi32(evens, _mm512_set1_epi32(1));
    constexpr Index halves = (Rows + 1) / 2;
    __m512 folded[halves];
#pragma GCC unroll 4
    for (Index i = 0; i < halves; ++i) {
      const __m512 second = rows[Rows == 1 ? 0 : 2 * i + 1];
      const __m512 even = _mm512_permutex2var_ps(rows[2 * i], evens, second);
      const __m512 odd = _mm512_permutex2var_ps(rows[2 * i], odds, second);
      folded[i] = How == Fold::sum ? _mm512_add_ps(even, odd) : _mm512_max_ps(even, odd);
    }
    return fold_rows<How, Rounds - 1>(folded);
  }
}

}  // namespace hpinfer::kernels::cpu::bf16
// NOLINTEND(modernize-avoid-c-arrays)

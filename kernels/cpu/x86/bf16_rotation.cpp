#include "kernels/cpu/vector_rotation.hpp"
#include "kernels/cpu/x86/bf16_vectors.hpp"

namespace hpinfer::kernels::cpu {
namespace bf16 {
namespace {

[[HPINFER_AVX512_BF16]] __m512 load_widened(const std::uint16_t* elements) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(elements)), 16));
}

[[HPINFER_AVX512_BF16]] void turn_halves(const float* turns, std::span<const std::uint16_t> heads,
                                         Index head_size, std::uint16_t* out) {
  const Index half = head_size / 2;
  for (Index pair = 0; pair < half; pair += lanes) {
    const __m512 cosines = _mm512_loadu_ps(turns + pair);
    const __m512 sines = _mm512_loadu_ps(turns + half + pair);
    for (Index at = pair; at < std::ssize(heads); at += head_size) {
      const __m512 x = load_widened(&heads[at]);
      const __m512 y = load_widened(&heads[at + half]);
      _mm256_storeu_epi16(out + at, to_bf16(_mm512_fmsub_ps(x, cosines, _mm512_mul_ps(y, sines))));
      _mm256_storeu_epi16(out + at + half, to_bf16(_mm512_fmadd_ps(y, cosines, _mm512_mul_ps(x, sines))));
    }
  }
}

}  // namespace
}  // namespace bf16

Bf16Turn find_bf16_turn(const Rotary& rotary, std::int64_t head_size) {
  const std::int64_t pairs = std::ssize(rotary.frequencies);
  const bool suits = !rotary.interleaved && 2 * pairs == head_size && pairs % bf16::lanes == 0;
  return suits && __builtin_cpu_supports("avx512bf16") ? bf16::turn_halves : nullptr;
}

}  // namespace hpinfer::kernels::cpu

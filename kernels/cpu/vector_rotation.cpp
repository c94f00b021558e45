#include "kernels/cpu/vector_rotation.hpp"

#include <numbers>

namespace hpinfer::kernels::cpu {
namespace {

/// The angles are rounded to fp32, as in trained models. Whole quarter turns are then taken away in fp64.
HPINFER_VECTOR_CLONES void find_cosines_and_sines(std::span<const float> frequencies, float position,
                                                  float* turns) {
  constexpr double quarter_turn = std::numbers::pi / 2;
  constexpr double rounder = 0x1.8p52;  // adding it rounds to an integer
#pragma omp simd
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double angle = position * frequencies[pair];
    const double quarters = (angle * (1 / quarter_turn) + rounder) - rounder;
    const auto x = static_cast<float>(angle - quarters * quarter_turn);
    const float square = x * x;
    const float cosine =
        1 - square * (1 / 2.0F - square * (1 / 24.0F - square * (1 / 720.0F - square * (1 / 40320.0F))));
    const float sine =
        x -
        x * square * (1 / 6.0F - square * (1 / 120.0F - square * (1 / 5040.0F - square * (1 / 362880.0F))));
    const auto quadrant = static_cast<std::uint32_t>(static_cast<std::int32_t>(quarters));
    const float sign = (quadrant & 2U) != 0 ? -1 : 1;
    turns[pair] = sign * ((quadrant & 1U) != 0 ? -sine : cosine);
    turns[frequencies.size() + pair] = sign * ((quadrant & 1U) != 0 ? cosine : sine);
  }
}

/// A pair's first element is at `Step` times its index, and its second `gap` further on.
template <std::int64_t Step>
[[gnu::always_inline]] inline void turn_pairs(const float* turns, std::int64_t pairs, std::int64_t gap,
                                              float* head) {
#pragma omp simd
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const float x = head[Step * pair];
    const float y = head[Step * pair + gap];
    head[Step * pair] = x * turns[pair] - y * turns[pairs + pair];
    head[Step * pair + gap] = y * turns[pair] + x * turns[pairs + pair];
  }
}

HPINFER_VECTOR_CLONES void turn_each_head(const Rotary& rotary, const float* turns, std::span<float> heads,
                                          std::int64_t head_size) {
  const std::int64_t pairs = std::ssize(rotary.frequencies);
  for (std::int64_t first = 0; first < std::ssize(heads); first += head_size) {
    if (rotary.interleaved)
      turn_pairs<2>(turns, pairs, 1, &heads[first]);
    else
      turn_pairs<1>(turns, pairs, pairs, &heads[first]);
  }
}

}  // namespace

void find_turns(const Rotary& rotary, std::int64_t position, float* turns) {
  find_cosines_and_sines(rotary.frequencies, static_cast<float>(position), turns);
}

void turn_heads(const Rotary& rotary, const float* turns, std::span<float> heads, std::int64_t head_size) {
  turn_each_head(rotary, turns, heads, head_size);
}

}  // namespace hpinfer::kernels::cpu

// A `Rotary` in vectors. The reference backend keeps to the C library's sine and cosine.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/ops.hpp"

namespace hpinfer::kernels::cpu {

/// Writes the cosine of each pair's angle at `position` to `turns`, and then the sines.
void find_turns(const Rotary& rotary, std::int64_t position, float* turns);

/// Turns fp32 heads that lie end to end.
void turn_heads(const Rotary& rotary, const float* turns, std::span<float> heads, std::int64_t head_size);

/// The same in one pass from bf16 to bf16.
using Bf16Turn = void (*)(const float* turns, std::span<const std::uint16_t> heads, std::int64_t head_size,
                          std::uint16_t* out);

/// Null unless the rotary pairs the two halves of a whole head, and the CPU has AVX-512 BF16.
Bf16Turn find_bf16_turn(const Rotary& rotary, std::int64_t head_size);

}  // namespace hpinfer::kernels::cpu

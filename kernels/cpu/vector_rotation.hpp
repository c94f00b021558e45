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

}  // namespace hpinfer::kernels::cpu

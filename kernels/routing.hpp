// What passes between the ops of a mixture of experts, and the integer arithmetic that all devices share.
//
// A dispatch row is `width` elements, a float by which they are to be scaled, `top_k` picks, and zeros up to
// a multiple of 16 bytes. In 8 bits the float is the `scale_for` the row's largest magnitude, and
// otherwise 1.
//
// A return row is `width` values and then `receipt_columns` small whole numbers, all in the wide type, so
// that summing the ranks' rows also sums their receipts, exactly. A receipt follows from the dispatch row as
// it arrived and from the weights that served it. So it shows a fault in one layer of a hundred, which the
// logits would not.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/ops.hpp"
#include "kernels/random.hpp"

namespace hpinfer::kernels {

inline constexpr int most_experts = 512;
inline constexpr int most_top_k = 32;  ///< their receipts add up to less than 256, which bf16 holds exactly
inline constexpr std::int32_t no_expert = -1;

struct Pick {
  std::int32_t expert = no_expert;
  float weight = 0;
};

constexpr int dispatch_trailer_bytes(int top_k) {
  return static_cast<int>((sizeof(float) + top_k * sizeof(Pick) + 15) / 16 * 16);
}

constexpr std::size_t dispatch_row_bytes(int width, int top_k, DataType type) {
  return width * size_of(type) + dispatch_trailer_bytes(top_k);
}

/// Names the draws of one token in one layer. `position` counts from the start of its sample.
constexpr RandomKey token_draws(RandomKey draw_key, std::uint64_t sample_key, int position) {
  return draw_key.with(sample_key).with(static_cast<std::uint64_t>(position));
}

/// An expert is among the least tickets with a chance in inverse proportion to its cost, as far as that stays
/// below 1: this is sequential Poisson sampling.
constexpr std::uint64_t draw_ticket(RandomKey token, int expert, std::uint32_t cost) {
  return std::uint64_t{random_bits(token, static_cast<std::uint32_t>(expert))} * cost;
}

inline constexpr int receipt_columns = 8;

/// Of one pick: a number from 0 to 7 in each byte, the lowest byte for the first column. `row_checksum` is
/// the `checksum` of the whole dispatch row, and `mark` is that of the weights which served the pick.
constexpr std::uint64_t receipt_of(std::uint64_t row_checksum, std::uint32_t mark) {
  return RandomKey{row_checksum}.with(mark).bits & 0x0707070707070707ULL;
}

/// Tells one expert's weights from another's: the signs of the first of both its tensors, not yet rounded.
inline std::uint32_t mark_of(const Expert& expert) {
  std::uint32_t mark = 0;
  for (const Weights* weights : {&expert.gate_up, &expert.down}) {
    std::array<float, 16> first{};
    weights->read(0, first);
    for (const float value : first) mark = 2 * mark + (value < 0 ? 1 : 0);
  }
  return mark;
}

}  // namespace hpinfer::kernels

// `checksum` in vectors, with or without a copy beside it.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/checksum.hpp"

namespace hpinfer::kernels::host {

/// Words of a request, from `first_place` on.
struct Words {
  const std::byte* bytes;
  std::size_t count;
  std::size_t first_place;
};

/// A copy runs this far ahead of the sum, which reads what the copy wrote while that is still in L1.
inline constexpr std::size_t copy_lead_bytes = 1024;

/// Two words at a time, so that vectors need no shuffles. The place's share of a term is a sum.
/// With `Copies`, it also fills `to`, which is `copy_lead_bytes` further on than the words.
template <bool Copies>
[[gnu::always_inline]] inline std::uint64_t sum_pairs(const Words& words, const std::byte* from,
                                                      std::byte* to) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t place_step = checksum_factor << 32U;
  const std::byte* const bytes = words.bytes;
  const std::size_t pairs = words.count / 2;
  std::uint64_t place_share = (words.first_place + 1) * place_step;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < pairs; ++i) {
    using Pair [[gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;
    if constexpr (Copies) reinterpret_cast<Pair*>(to)[i] = reinterpret_cast<const Pair*>(from)[i];
    const std::uint64_t pair = reinterpret_cast<const Pair*>(bytes)[i];
    const std::uint64_t first = (pair & 0xFFFFFFFFU) * checksum_factor + place_share;
    const std::uint64_t second = (pair >> 32U) * checksum_factor + place_share + place_step;
    sum += (first ^ (first >> 29U)) + (second ^ (second >> 29U));
    place_share += 2 * place_step;
  }
  return sum;
}

/// It leaves out an odd last word, and copies unless `from` is null.
using PairSum = std::uint64_t (*)(const Words& words, const std::byte* from, std::byte* to);

[[gnu::always_inline]] inline std::uint64_t any_pair_sum(const Words& words, const std::byte* from,
                                                         std::byte* to) {
  return from != nullptr ? sum_pairs<true>(words, from, to) : sum_pairs<false>(words, from, to);
}

/// With this CPU's best product of 64 bits.
PairSum find_pair_sum();

}  // namespace hpinfer::kernels::host

// Seeded requests. All arithmetic is on integers, so every machine makes the same bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "inputs/image_crop.hpp"
#include "kernels/random.hpp"

namespace hpinfer::models {

inline constexpr int check_sample_count = 4;
inline constexpr int check_interval = 17;  ///< in a `SamplePool`
using inputs::image_bytes;
using inputs::image_size;

inline constexpr int mean_tokens = 170;  ///< over a `SamplePool`, its short check samples included
inline constexpr int max_tokens = 384;

/// 8-bit RGB noise at several scales. A network gives nearly one answer to all images of white noise.
std::vector<std::byte> sample_image(kernels::RandomKey key);

/// Such noise, with another scale strongest in each check sample, so that their answers differ widely.
std::vector<std::byte> check_image(kernels::RandomKey key, int check_sample);

/// A distribution of lengths, from the least to the greatest; even between each two.
using Deciles = std::array<int, 11>;

constexpr Deciles fixed_length(int length) {
  Deciles lengths{};
  lengths.fill(length);
  return lengths;
}

/// Fractions of a turn. Such steps round a circle spread more evenly than random draws, and the two kinds
/// are unrelated to each other.
inline constexpr std::uint32_t golden_step = 0x9E3779B9U;
inline constexpr std::uint32_t silver_step = 0x6A09E667U;

/// Any short run of indices has lengths from the whole range.
int seeded_length(const Deciles& deciles, kernels::RandomKey key, int index, std::uint32_t step);

/// Such a length, of a passage of up to `max_tokens`.
int sequence_length(kernels::RandomKey key, int index);

/// int32 tokens, uniform over the vocabulary.
std::vector<std::byte> random_tokens(kernels::RandomKey key, int length, int vocabulary);

/// `count` is a multiple of 4.
std::vector<std::byte> random_bytes(kernels::RandomKey key, std::size_t count);

}  // namespace hpinfer::models

#include "models/samples.hpp"

#include <algorithm>
#include <cstring>

namespace hpinfer::models {
namespace {

using kernels::random_below;
using kernels::random_bits;
using kernels::RandomKey;

constexpr int grid = 28;  ///< cells to a side at the finest scale but that of pixels
constexpr int cell_size = image_size / grid;
constexpr int line_bytes = image_size * 3;

using Grid = std::array<std::array<std::array<int, 3>, grid>, grid>;

constexpr std::array coarse_scales{1, 3, 7, grid};

/// The amplitude of the noise at each coarse scale and then at that of pixels, in steps of a byte.
using Gains = std::array<int, coarse_scales.size() + 1>;

Grid coarse_noise(RandomKey key, const Gains& gains) {
  Grid sums{};
  for (std::size_t level = 0; level < coarse_scales.size(); ++level) {
    const int cells = coarse_scales[level];
    const int gain = gains[level];
    const RandomKey scale = key.with(cells);
    for (int y = 0; y < grid; ++y) {
      for (int x = 0; x < grid; ++x) {
        const int cell = (y * cells / grid * cells) + (x * cells / grid);
        for (int colour = 0; colour < 3; ++colour)
          sums[y][x][colour] += static_cast<int>(random_below(scale, 3 * cell + colour, 2 * gain + 1)) - gain;
      }
    }
  }
  return sums;
}

template <class Draw>
std::vector<std::byte> words(std::size_t count, Draw draw) {
  std::vector<std::byte> bytes(count * 4);
  std::byte* const out = bytes.data();
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint32_t word = draw(static_cast<std::uint32_t>(index));
    std::memcpy(out + index * 4, &word, 4);
  }
  return bytes;
}

/// The last of `gains` is at most 128.
std::vector<std::byte> noise_image(RandomKey key, const Gains& gains) {
  const Grid coarse = coarse_noise(key, gains);
  const auto gain = static_cast<std::int16_t>(gains.back());
  std::vector<std::byte> image = random_bytes(key.with(image_size), image_bytes);
  std::array<std::int16_t, line_bytes> base{};
  for (int y = 0; y < image_size; ++y) {
    if (y % cell_size == 0) {
      for (int x = 0; x < image_size; ++x) {
        for (int colour = 0; colour < 3; ++colour)
          base[3 * x + colour] =
              static_cast<std::int16_t>(128 - gain + coarse[y / cell_size][x / cell_size][colour]);
      }
    }
    // In 16 bits, which makes the loop vectorise well.
    std::byte* const line = &image[y * line_bytes];
    for (int i = 0; i < line_bytes; ++i) {
      const auto fine = static_cast<std::uint16_t>(std::to_integer<std::int16_t>(line[i]) * gain);
      const auto value = static_cast<std::int16_t>(base[i] + (fine >> 7U));
      line[i] = static_cast<std::byte>(std::clamp<std::int16_t>(value, 0, 255));
    }
  }
  return image;
}

}  // namespace

std::vector<std::byte> sample_image(RandomKey key) {
  Gains gains{};
  for (std::uint32_t level = 0; level < gains.size(); ++level)
    gains[level] = 8 + static_cast<int>(random_below(key, level, 72));
  return noise_image(key, gains);
}

std::vector<std::byte> check_image(RandomKey key, int check_sample) {
  // None is without pixel noise: over a flat area, rounding errors are alike and do not average out.
  constexpr std::array<Gains, check_sample_count> gains{
      {{0, 250, 0, 0, 40}, {0, 0, 250, 0, 30}, {0, 0, 0, 400, 30}, {0, 0, 0, 0, 128}}};
  return noise_image(key.with(check_sample), gains.at(check_sample));
}

int seeded_length(const Deciles& deciles, RandomKey key, int index, std::uint32_t step) {
  const std::uint32_t quantile = random_bits(key, 0) + static_cast<std::uint32_t>(index) * step;
  const std::uint64_t scaled = std::uint64_t{quantile} * (deciles.size() - 1);
  const std::size_t decile = scaled >> 32U;
  const std::uint64_t lengths = deciles[decile + 1] - deciles[decile] + 1;
  return deciles[decile] + static_cast<int>(((scaled & 0xFFFFFFFFU) * lengths) >> 32U);
}

int sequence_length(RandomKey key, int index) {
  // Skewed to the right, like passages of text. The mean is 177.
  return seeded_length({48, 105, 122, 136, 149, 164, 180, 199, 226, 270, max_tokens}, key, index,
                       golden_step);
}

std::vector<std::byte> random_tokens(RandomKey key, int length, int vocabulary) {
  return words(length, [=](std::uint32_t index) { return random_below(key, index, vocabulary); });
}

std::vector<std::byte> random_bytes(RandomKey key, std::size_t count) {
  return words(count / 4, [=](std::uint32_t index) { return random_bits(key, index); });
}

}  // namespace hpinfer::models

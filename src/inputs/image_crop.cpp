#include "inputs/image_crop.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace hpinfer::inputs {
namespace {

constexpr int shorter_side = 256;
constexpr int line_bytes = 3 * image_size;
/// Weights are fixed-point, and each pass rounds to bytes, so that the result is Pillow's to the last bit.
constexpr std::int32_t one = 1U << 22U;

double cubic(double distance) {
  constexpr double a = -0.5;
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

std::uint8_t rounded(std::int32_t sum) {
  return static_cast<std::uint8_t>(std::clamp((sum + one / 2) / one, 0, 255));
}

/// The stored pixels that make one resized pixel.
struct Taps {
  int first = 0;
  std::vector<std::int32_t> weights;
};

/// For the central `image_size` pixels of a side. The others are never computed.
std::vector<Taps> central_taps(int stored, int resized) {
  const double scale = static_cast<double>(stored) / resized;
  const double stretch = std::max(scale, 1.0);  // shrinking widens the filter, against aliasing
  std::vector<Taps> all(image_size);
  std::vector<double> exact;
  int pixel = (resized - image_size) / 2;
  for (Taps& taps : all) {
    const double centre = (pixel++ + 0.5) * scale;
    taps.first = std::max(static_cast<int>(std::floor(centre - 2 * stretch + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + 2 * stretch + 0.5)), stored);
    exact.clear();
    for (int tap = taps.first; tap < end; ++tap) exact.push_back(cubic((tap - centre + 0.5) * (1 / stretch)));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    taps.weights.reserve(exact.size());
    for (const double weight : exact)
      taps.weights.push_back(static_cast<std::int32_t>(std::lround(weight / total * one)));
  }
  return all;
}

void resize_row(const std::uint8_t* row, const std::vector<Taps>& columns, std::uint8_t* out) {
  for (const Taps& taps : columns) {
    std::array<std::int32_t, 3> sums{};
    const std::uint8_t* in = row + 3 * taps.first;
    for (const std::int32_t weight : taps.weights) {
      for (std::int32_t& sum : sums) sum += weight * *in++;
    }
    for (const std::int32_t sum : sums) *out++ = rounded(sum);
  }
}

}  // namespace

std::vector<std::byte> resize_and_crop(const Picture& picture) {
  const auto taps_of = [&](int side) {
    return central_taps(side, shorter_side * side / std::min(picture.width, picture.height));
  };
  const std::vector<Taps> columns = taps_of(picture.width);
  const std::vector<Taps> rows = taps_of(picture.height);

  const std::size_t top = rows.front().first;
  const std::size_t bottom = rows.back().first + rows.back().weights.size();
  std::vector<std::uint8_t> narrow((bottom - top) * line_bytes);
  for (std::size_t row = top; row < bottom; ++row)
    resize_row(&picture.rgb[3 * row * picture.width], columns, &narrow[(row - top) * line_bytes]);

  std::vector<std::byte> image(image_bytes);
  std::byte* out = image.data();
  for (const Taps& taps : rows) {
    std::array<std::int32_t, line_bytes> sums{};
    const std::uint8_t* in = &narrow[(taps.first - top) * line_bytes];
    for (const std::int32_t weight : taps.weights) {
      for (std::int32_t& sum : sums) sum += weight * *in++;
    }
    for (const std::int32_t sum : sums) *out++ = std::byte{rounded(sum)};
  }
  return image;
}

}  // namespace hpinfer::inputs

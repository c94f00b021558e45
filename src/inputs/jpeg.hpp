#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hpinfer::inputs {

inline constexpr std::int64_t max_picture_pixels = 100'000'000;

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> rgb;  ///< row by row
};

/// The pixels that Pillow gives for an 8-bit JPEG, turned upright by its EXIF orientation. Throws an
/// InputError that starts with `name`.
Picture decode_jpeg(std::string_view name, std::string_view jpeg);

}  // namespace hpinfer::inputs

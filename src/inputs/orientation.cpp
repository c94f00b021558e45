#include "inputs/orientation.hpp"

#include <algorithm>
#include <optional>

namespace hpinfer::inputs {
namespace {

using namespace std::string_view_literals;

/// 0 past the end.
std::size_t number_at(std::string_view bytes, std::size_t offset, std::size_t size, bool big_endian = true) {
  if (offset + size > bytes.size()) return 0;
  std::size_t number = 0;
  for (std::size_t index = 0; index < size; ++index)
    number =
        number * 256 + static_cast<unsigned char>(bytes[offset + (big_endian ? index : size - 1 - index)]);
  return number;
}

std::optional<std::size_t> exif_orientation(std::string_view tiff) {
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t long_type = 4;
  constexpr std::size_t entry_bytes = 12;
  const auto at = [&](std::size_t offset, std::size_t size) {
    return number_at(tiff, offset, size, tiff.starts_with("MM"));
  };
  const std::size_t directory = at(4, 4);
  for (std::size_t index = 0; index < at(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * entry_bytes;
    if (entry + entry_bytes > tiff.size()) break;
    if (at(entry, 2) == orientation_tag) return at(entry + 8, at(entry + 2, 2) == long_type ? 4 : 2);
  }
  return std::nullopt;
}

std::optional<std::size_t> xmp_orientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\""sv, "tiff:Orientation>"sv}) {
    if (const auto found = xmp.find(start); found != std::string_view::npos)
      return number_at(xmp, found + start.size(), 1) - '0';
  }
  return std::nullopt;
}

}  // namespace

int jpeg_orientation(std::string_view jpeg) {
  constexpr std::size_t app1 = 0xFFE1;
  constexpr std::size_t start_of_scan = 0xFFDA;
  constexpr auto exif_start = "Exif\0\0"sv;
  std::optional<std::size_t> exif;
  std::optional<std::size_t> xmp;
  for (std::size_t offset = 2; offset + 4 <= jpeg.size() && !exif;) {
    const std::size_t marker = number_at(jpeg, offset, 2);
    if (marker == start_of_scan) break;
    if (marker <= 0xFF00 || marker == 0xFFFF) {  // padding
      ++offset;
      continue;
    }
    const std::size_t length = std::max<std::size_t>(number_at(jpeg, offset + 2, 2), 2);
    const std::string_view segment = jpeg.substr(offset + 4, length - 2);
    if (marker == app1 && segment.starts_with(exif_start))
      exif = exif_orientation(segment.substr(exif_start.size()));
    if (marker == app1 && segment.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = xmp_orientation(segment);
    offset += 2 + length;
  }
  const std::size_t orientation = exif.value_or(xmp.value_or(1));
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

Picture upright(Picture stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture picture{.width = transposed ? stored.height : stored.width,
                  .height = transposed ? stored.width : stored.height,
                  .rgb = std::vector<std::uint8_t>(stored.rgb.size())};
  std::uint8_t* out = picture.rgb.data();
  for (int y = 0; y < picture.height; ++y) {
    for (int x = 0; x < picture.width; ++x) {
      const int across = transposed ? y : x;
      const int down = transposed ? x : y;
      const std::size_t column = from_right ? stored.width - 1 - across : across;
      const std::size_t row = from_bottom ? stored.height - 1 - down : down;
      out = std::copy_n(&stored.rgb[3 * (row * stored.width + column)], 3, out);
    }
  }
  return picture;
}

}  // namespace hpinfer::inputs

#pragma once

#include <cstddef>
#include <vector>

#include "inputs/jpeg.hpp"

namespace hpinfer::inputs {

inline constexpr int image_size = 224;
inline constexpr std::size_t image_bytes = std::size_t{image_size} * image_size * 3;

/// The `image_bytes` that a ResNet takes: the shorter side is brought to 256 pixels as Pillow's bicubic
/// filter does it, and the central 224 x 224 are kept. The model's first op normalises them.
std::vector<std::byte> resize_and_crop(const Picture& picture);

}  // namespace hpinfer::inputs

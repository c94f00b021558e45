// A camera stores its sensor's rows, and notes which way up it was held.
#pragma once

#include <string_view>

#include "inputs/jpeg.hpp"

namespace hpinfer::inputs {

/// From 1 to 8: EXIF's, else XMP's, else 1. Damaged metadata counts as none.
int jpeg_orientation(std::string_view jpeg);

Picture upright(Picture stored, int orientation);

}  // namespace hpinfer::inputs

// Lines of "NAME CLASS", as in ImageNet's val_map.txt.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include "inputs/image_folder.hpp"

namespace hpinfer::inputs {

inline constexpr std::size_t max_labels_bytes = 256U << 20U;

/// The class of each of `images.names`, from 0 to `classes` - 1. The file may name other images too. Throws
/// InputError, also if an image has no label.
std::vector<int> read_image_labels(const std::filesystem::path& file, const ImageFolder& images, int classes);

}  // namespace hpinfer::inputs

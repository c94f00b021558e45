// A folder of JPEG images, as requests for a ResNet.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace hpinfer::inputs {

inline constexpr std::size_t max_images = 2'000'000;
inline constexpr std::size_t max_jpeg_bytes = 256U << 20U;

struct ImageFolder {
  std::filesystem::path path;
  std::vector<std::string> names;  ///< relative to `path`, sorted; at least one
  std::string left_out;            ///< a warning on what is there besides, or empty
};

/// The .jpg and .jpeg files in a folder and below it, except hidden ones. Opens none. Throws InputError.
ImageFolder list_images(const std::filesystem::path& folder);

/// Ingest: the file's bytes. Throws InputError.
std::string read_jpeg(const std::filesystem::path& file);

/// Pre-processing: decode, resize and crop to the `image_bytes` of a request, as transformers does for
/// microsoft/resnet-50. Any thread may call it. Throws an InputError that starts with `name`.
std::vector<std::byte> prepare_image(std::string_view name, std::string_view jpeg);

}  // namespace hpinfer::inputs

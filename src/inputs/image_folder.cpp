#include "inputs/image_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "inputs/image_crop.hpp"
#include "inputs/input_file.hpp"
#include "inputs/jpeg.hpp"
#include "records/errors.hpp"
#include "records/text.hpp"

namespace hpinfer::inputs {
namespace {

namespace fs = std::filesystem;

/// What file managers and archivers leave behind. macOS's "._a.jpg" is no image.
bool is_litter(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini";
}

}  // namespace

ImageFolder list_images(const fs::path& folder) try {
  ImageFolder images{.path = folder};
  std::size_t others = 0;
  std::string first_other;
  for (fs::recursive_directory_iterator entry(folder); entry != fs::end(entry); ++entry) {
    if (is_litter(entry->path().filename().string())) {
      entry.disable_recursion_pending();
      continue;
    }
    if (!entry->is_symlink() && entry->is_directory()) continue;
    std::string name = entry->path().lexically_relative(folder).string();
    const std::string extension = records::folded(fs::path(name).extension().string());
    if (extension == ".jpg" || extension == ".jpeg") {
      if (!entry->is_regular_file())
        throw InputError(
            fmt::format("{}: this is a broken link, or no ordinary file", entry->path().string()));
      images.names.push_back(std::move(name));
    } else if (extension != ".txt" && (others++ == 0 || name < first_other)) {  // labels are often kept here
      first_other = std::move(name);
    }
    if (images.names.size() + others > max_images)
      throw InputError(
          fmt::format("{}: a folder of images may hold {} files at most", folder.string(), max_images));
  }
  if (images.names.empty()) {
    throw InputError(fmt::format("{}: it has no .jpg or .jpeg files{}", folder.string(),
                                 others == 0 ? "" : ", only others such as " + first_other));
  }
  if (others > 0) {
    images.left_out =
        fmt::format("{}: only .jpg and .jpeg files are read, which leaves out {}{}", folder.string(),
                    first_other, others == 1 ? "" : fmt::format(" and {} more", others - 1));
  }
  std::ranges::sort(images.names);
  return images;
} catch (const fs::filesystem_error& error) {
  throw InputError(fmt::format("{}: cannot list the images: {}",
                               (error.path1().empty() ? folder : error.path1()).string(),
                               error.code().message()));
}

std::string read_jpeg(const fs::path& file) { return read_input_file(file, max_jpeg_bytes); }

std::vector<std::byte> prepare_image(std::string_view name, std::string_view jpeg) {
  return resize_and_crop(decode_jpeg(name, jpeg));
}

}  // namespace hpinfer::inputs

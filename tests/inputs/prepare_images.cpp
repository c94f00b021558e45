// prepare_images FOLDER [MODEL]: writes the bytes that a ResNet gets for each image, end to end. With MODEL,
// it prints a line of logits for each in their place.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <exception>

#include "engine/engine.hpp"
#include "inputs/image_folder.hpp"
#include "models/model.hpp"

int main(int argc, char** argv) try {
  using namespace hpinfer;
  if (argc < 2) throw std::invalid_argument("usage: prepare_images FOLDER [MODEL]");
  const inputs::ImageFolder folder = inputs::list_images(argv[1]);
  std::vector<std::vector<std::byte>> images;
  images.reserve(folder.names.size());
  for (const std::string& name : folder.names)
    images.push_back(inputs::prepare_image(name, inputs::read_jpeg(folder.path / name)));
  if (argc == 2) {
    for (const auto& image : images)
      fmt::print("{}", std::string_view(reinterpret_cast<const char*>(image.data()), image.size()));
  } else {
    for (const auto& logits : engine::host_outputs(*models::open_model({.model = argv[2]}), images, 2, {}))
      fmt::print("{}\n", fmt::join(logits, " "));
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

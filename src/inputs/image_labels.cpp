#include "inputs/image_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <unordered_map>

#include "inputs/input_file.hpp"
#include "records/errors.hpp"
#include "records/text.hpp"

namespace hpinfer::inputs {
namespace {

using records::last_part;

struct Label {
  int value = 0;
  std::size_t line = 0;
};
using Labels = std::unordered_map<std::string, Label>;

std::string_view unquoted(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

Labels parse_labels(const std::filesystem::path& file, int classes) {
  constexpr std::string_view separators = " \t,;";
  Labels labels;
  const auto read_line = [&](std::size_t number, std::string_view line) {
    if (line.starts_with('#') || line.find_first_not_of(separators) == std::string_view::npos) return;
    const auto problem = [&](std::string_view cause) {
      return InputError(fmt::format("{}:{}: {:.200}: {}", file.string(), number, line, cause));
    };
    // From the right, since a name may have spaces.
    const std::size_t split = line.find_last_of(separators) + 1;
    const std::string_view digits = unquoted(line.substr(split));
    const std::string_view before = line.substr(0, split);
    std::string name(unquoted(before.substr(0, before.find_last_not_of(separators) + 1)));
    int value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (name.empty() || error != std::errc{} || stop != digits.data() + digits.size())
      throw problem(
          "expected an image's name and the number of its class, as in 'cat.jpg 281', with no header");
    if (value < 0 || value >= classes)
      throw problem(fmt::format("the model's classes are 0 to {}", classes - 1));
    std::ranges::replace(name, '\\', '/');
    if (name.starts_with("./")) name.erase(0, 2);
    const Label& first = labels.try_emplace(std::move(name), Label{value, number}).first->second;
    if (first.value != value)
      throw problem(fmt::format("line {} gives this image another class", first.line));
  };
  for_each_line(file.string(), read_input_file(file, max_labels_bytes), read_line);
  if (labels.empty()) throw InputError(fmt::format("{}: it holds no labels", file.string()));
  return labels;
}

}  // namespace

std::vector<int> read_image_labels(const std::filesystem::path& file, const ImageFolder& images,
                                   int classes) {
  const Labels labels = parse_labels(file, classes);
  std::unordered_map<std::string, int> namesakes;
  for (const std::string& name : images.names) ++namesakes[last_part(name)];

  std::vector<int> values;
  values.reserve(images.names.size());
  for (const std::string& name : images.names) {
    auto label = labels.find(name);
    // ImageNet's validation set is often sorted into a folder for each class.
    if (label == labels.end() && namesakes[last_part(name)] == 1) label = labels.find(last_part(name));
    if (label == labels.end()) {
      throw InputError(fmt::format("{}: it has no line for {}; name each image by its path within {}",
                                   file.string(), name, images.path.string()));
    }
    values.push_back(label->second.value);
  }
  return values;
}

}  // namespace hpinfer::inputs

#include "plan/model_names.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <system_error>

#include "models/model.hpp"

namespace hpinfer::plan {
namespace {

// Stricter than for other words: "resnet-50" is what a downloaded folder is called, and mistaking a
// missing folder for the built-in model would run other weights.
bool spells(std::string_view typed, std::string_view builtin) {
  return std::ranges::equal(typed, builtin, {},
                            [](unsigned char letter) { return letter == '_' ? '-' : std::tolower(letter); });
}

}  // namespace

std::string resolve_path(const std::string& name, const std::filesystem::path& beside) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && (name == "~" || name.starts_with("~/"))) return home + name.substr(1);
  std::error_code absent;
  if (!std::filesystem::exists(name, absent) && std::filesystem::exists(beside / name, absent))
    return beside / name;
  return name;
}

std::string resolve_model_name(const std::string& name, const std::filesystem::path& beside) {
  for (const auto& builtin : models::builtin_models()) {
    if (spells(name, builtin.name)) return builtin.name;
  }
  return resolve_path(name, beside);
}

void resolve_model_names(Section& section, const std::filesystem::path& beside) {
  for (const char* key : {"inputs", "labels", "arrivals"}) {
    const auto paths = section.entries.find(&find_key(key));
    if (paths == section.entries.end()) continue;
    for (Value& value : paths->second.values) value.text = resolve_path(value.text, beside);
  }
  const auto entry = section.entries.find(&find_key("model"));
  if (entry == section.entries.end()) return;
  for (Value& value : entry->second.values) value.text = resolve_model_name(value.text, beside);
}

}  // namespace hpinfer::plan

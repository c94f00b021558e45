#include "models/config_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>

namespace hpinfer::models {

using nlohmann::json;

ConfigFile::ConfigFile(const std::filesystem::path& folder) : file_(folder / "config.json") {
  try {
    values_ = json::parse(file_.bytes());
  } catch (const json::exception& error) {
    reject(fmt::format("not valid JSON ({})", error.what()));
  }
}

int ConfigFile::size(const char* key, int fallback) const {
  return has(key) ? checked_size(key, values_[key]) : fallback;
}

void ConfigFile::require_layers(const char* key, std::int64_t layers) const {
  constexpr int most_layers = 512;
  require_at_most(key, layers, most_layers);
}

void ConfigFile::require_at_most(const char* key, std::int64_t value, int most) const {
  if (value > most) reject(fmt::format("{} {} is not supported; the most is {}", key, value, most));
}

std::vector<int> ConfigFile::sizes(const char* key, const std::vector<int>& fallback) const {
  if (!has(key)) return fallback;
  std::vector<int> list;
  for (const json& value : values_[key]) list.push_back(checked_size(key, value));
  return list;
}

double ConfigFile::positive(const char* key, std::optional<double> fallback) const {
  if (!has(key) && !fallback) reject(fmt::format("{} is missing", key));
  const double value = get(key, fallback.value_or(1));
  if (value <= 0) reject(fmt::format("{} has {}, where a number above 0 is needed", key, value));
  return value;
}

ConfigFile ConfigFile::section(const char* key) const {
  if (has(key) && !values_[key].is_object())
    reject(fmt::format("{} has the wrong type; an object is needed", key));
  ConfigFile inner = *this;
  inner.values_ = has(key) ? values_[key] : json::object();
  return inner;
}

void ConfigFile::require(const char* key, const std::vector<json>& supported) const {
  if (!has(key) || std::ranges::find(supported, values_[key]) != supported.end()) return;
  std::vector<std::string> choices(supported.size());
  std::ranges::transform(supported, choices.begin(), [](const json& value) { return value.dump(); });
  reject(fmt::format("{} {} is not supported; it must be {}", key, values_[key].dump(),
                     fmt::join(choices, " or ")));
}

void ConfigFile::reject_type(const char* key, const json& example) const {
  reject(fmt::format("{} has the wrong type; a value such as {} is needed", key, example.dump()));
}

int ConfigFile::checked_size(const char* key, const json& value) const {
  if (!value.is_number_integer() || value < 1 || value > max_size)
    reject(
        fmt::format("{} has {}, where a whole number from 1 to {} is needed", key, value.dump(), max_size));
  return value.get<int>();
}

}  // namespace hpinfer::models

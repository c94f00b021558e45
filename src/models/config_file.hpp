// A model's config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "models/mapped_file.hpp"

namespace hpinfer::models {

/// A key that is left out has the default that transformers gives it. All that is wrong throws InputError.
class ConfigFile {
 public:
  static constexpr int max_size = 1024 * 1024;

  explicit ConfigFile(const std::filesystem::path& folder);

  [[nodiscard]] bool has(const char* key) const { return values_.contains(key) && !values_[key].is_null(); }
  [[nodiscard]] bool is_null(const char* key) const { return values_.contains(key) && !has(key); }
  [[nodiscard]] int entries(const char* key) const { return static_cast<int>(values_[key].size()); }

  template <class T>
  [[nodiscard]] T get(const char* key, const T& fallback) const {
    try {
      return has(key) ? values_[key].get<T>() : fallback;
    } catch (const nlohmann::json::exception&) {
      reject_type(key, fallback);
    }
  }

  [[nodiscard]] int size(const char* key, int fallback) const;
  /// Without weights, nothing else would keep a slip of the pen from building a graph for hours.
  void require_layers(const char* key, std::int64_t layers) const;
  void require_at_most(const char* key, std::int64_t value, int most) const;
  [[nodiscard]] std::vector<int> sizes(const char* key, const std::vector<int>& fallback) const;
  [[nodiscard]] double positive(const char* key, std::optional<double> fallback = std::nullopt) const;
  /// The settings within `key`; none if it is left out.
  [[nodiscard]] ConfigFile section(const char* key) const;
  void require(const char* key, const std::vector<nlohmann::json>& supported) const;
  [[noreturn]] void reject(std::string_view cause) const { file_.reject(cause); }

 private:
  [[noreturn]] void reject_type(const char* key, const nlohmann::json& example) const;
  [[nodiscard]] int checked_size(const char* key, const nlohmann::json& value) const;

  MappedFile file_;
  nlohmann::json values_;
};

}  // namespace hpinfer::models

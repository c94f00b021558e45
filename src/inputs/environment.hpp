#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace hpinfer::inputs {

inline std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace hpinfer::inputs

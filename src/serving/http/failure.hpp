#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace hpinfer::serving::http {

/// Why one request gave no answer. `kind` is one of those of docs/using/endpoints.md.
struct Failure : std::runtime_error {
  Failure(std::string own_kind, const std::string& detail)
      : std::runtime_error(detail), kind(std::move(own_kind)) {}

  std::string kind;
};

/// Whether the server found fault with the request or has no such page, so that it is no use asking again.
inline bool is_refusal(std::string_view kind) {
  return kind == "http-400" || kind == "http-404" || kind == "http-405" || kind == "http-422" ||
         kind == "http-501";
}

inline Failure malformed(const std::string& detail) { return {"malformed", detail}; }

}  // namespace hpinfer::serving::http

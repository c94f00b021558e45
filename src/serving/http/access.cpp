#include "serving/http/access.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "inputs/environment.hpp"
#include "records/errors.hpp"
#include "results/json.hpp"

namespace hpinfer::serving::http {
namespace {

bool is_blank(unsigned char byte) { return byte <= ' ' || byte == 0x7f; }

}  // namespace

Access::Access()
    : token_(inputs::variable(token_variable).value_or("")),
      certificates_file_(inputs::variable("SSL_CERT_FILE").value_or("")) {
  // A token that was read from a file may bring its line end.
  while (!token_.empty() && is_blank(token_.back())) token_.pop_back();
  if (std::ranges::any_of(token_, [](unsigned char byte) { return is_blank(byte) || byte > 0x7f; })) {
    throw InputError(
        fmt::format("{} holds a space, a line end or a character outside ASCII; set it to the token alone, "
                    "without 'Bearer'",
                    token_variable));
  }
}

std::string Access::without_token(std::string_view text) const { return hide_parts(text, token_.size()); }

std::string Access::hide_parts(std::string_view text, std::size_t telling) const {
  std::string kept;
  std::size_t hidden_until = 0;
  for (std::size_t place = 0; place < text.size(); ++place) {
    const std::string_view part = text.substr(place, telling);
    if (has_token() && part.size() == telling && token_.find(part) != std::string::npos) {
      if (place >= hidden_until) kept += "[token]";
      hidden_until = place + telling;
    }
    if (place >= hidden_until) kept += text[place];
  }
  return kept;
}

std::string Access::quote(std::string_view text) const {
  constexpr std::size_t longest = 300;
  std::string line;
  // Any long enough part of the token counts, since servers clip it, or escape some of its characters.
  for (const char byte : hide_parts(text.substr(0, 4 * longest), std::min<std::size_t>(token_.size(), 8))) {
    if (!is_blank(byte)) {
      line += byte;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (line.ends_with(' ')) line.pop_back();
  line = results::valid_utf8(line);
  return line.size() <= longest ? line : fmt::format("{:.{}}...", line, longest);
}

}  // namespace hpinfer::serving::http

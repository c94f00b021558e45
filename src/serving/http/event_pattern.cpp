#include "serving/http/event_pattern.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "serving/http/json_reply.hpp"

namespace hpinfer::serving::http {

void EventPattern::learn(std::string_view event, std::string_view name, std::string_view text) {
  before_.clear();
  const std::string key = fmt::format(R"("{}")", name);
  const std::size_t place = event.find(key);
  if (place == std::string_view::npos || place != event.rfind(key)) return;
  const std::size_t opening = event.find_first_not_of(": ", place + key.size());
  if (opening == std::string_view::npos || event[opening] != '"') return;
  std::size_t closing = opening + 1;
  while (closing < event.size() && event[closing] != '"') closing += event[closing] == '\\' ? 2 : 1;
  if (closing >= event.size()) return;
  before_ = event.substr(0, opening + 1);
  after_ = event.substr(closing);
  if (match(event) != text) before_.clear();
}

std::optional<std::string_view> EventPattern::match(std::string_view event) {
  const std::size_t fixed = before_.size() + after_.size();
  if (before_.empty() || event.size() < fixed || !event.starts_with(before_) || !event.ends_with(after_))
    return std::nullopt;
  const std::string_view text = event.substr(before_.size(), event.size() - fixed);
  const auto is_plain = [](unsigned char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  const Json value = parse_json(event.substr(before_.size() - 1, text.size() + 2));
  if (!value.is_string()) return std::nullopt;
  decoded_ = text_of(value);
  return decoded_;
}

}  // namespace hpinfer::serving::http

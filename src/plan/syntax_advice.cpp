#include "plan/syntax_advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "records/key_values.hpp"

namespace hpinfer::plan {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != std::string_view::npos; });
}

std::string value_advice(std::string_view value) {
  if (value.empty()) return "the value is missing";
  const bool list = value.starts_with('[');
  const std::string_view first = list ? records::trim(value.substr(1)) : value;
  if (first.empty()) return "";
  if (first.starts_with('"') || first.starts_with('\'')) {
    if (has_any(value, {"\\"})) return "put text with a backslash in 'single quotes'";
    return !list && has_any(value, {"\","}) ? "put a list in [square brackets]" : "";
  }
  if (std::isalpha(static_cast<unsigned char>(first[0])) || has_any(first.substr(0, 2), {"/", "~"}))
    return list ? "put each text in \"quotes\""
                : fmt::format("put text in quotes: \"{}\"", records::excerpt(value));
  return "write a number as 1000 or 0.5, with no unit, comma or leading zero; a list as [1, 2]; "
         "and text in \"quotes\"";
}

}  // namespace

std::string syntax_advice(std::string_view line, std::string_view complaint) {
  const std::string_view code = records::trim(line.substr(0, line.find('#')));
  if (has_any(complaint, {"utf-8"})) return "this is not UTF-8 text; save the deck as UTF-8";
  if (has_any(code.substr(0, 1), {"["}) && has_any(complaint, {"redefine"}))
    return "this table is given twice; start each test with [[test]], and give other tables once";
  if (has_any(complaint, {"redefine"})) return "this key is given twice; for a sweep, give it a list";
  if (has_any(code, {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"}))
    return "replace the typographic quotes with plain ones (\")";
  if (has_any(code, {"\u00a0", "\u200b", "\u202f", "\ufeff"})) {
    return "this line holds a non-breaking or invisible space; type it again";
  }
  const auto equals = code.find('=');
  if (equals == std::string_view::npos)
    return fmt::format("expected key = value, a [table] or a # comment ({})", complaint);
  if (has_any(records::trim(code.substr(0, equals)), {" "}))
    return "write a key without spaces, as in latency_bound";
  const std::string advice = value_advice(records::trim(code.substr(equals + 1)));
  return advice.empty() ? std::string(complaint) : advice;
}

}  // namespace hpinfer::plan

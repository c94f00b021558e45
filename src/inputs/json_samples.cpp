#include "inputs/json_samples.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "inputs/input_file.hpp"
#include "inputs/text_sample.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

constexpr std::string_view json_blanks = " \t\r\n";

/// A line that is a list is otherwise the token ids of one sample.
bool is_one_document(std::string_view text) {
  const std::size_t first = text.find_first_not_of(json_blanks);
  const std::size_t second = text.find_first_not_of(json_blanks, first + 1);
  if (second == std::string_view::npos || (text[first] != '[' && text[first] != '{')) return false;
  const bool is_indented = text.find_first_of("\r\n", first) < second;
  const std::size_t third = std::min(text.find_first_not_of(json_blanks, second + 1), text.size());
  const bool has_chats = text[second] == '[' && text.substr(third).starts_with('{');
  return is_indented || (text[first] == '[' && (text[second] == '{' || text[second] == '"' || has_chats));
}

/// The length of the value that `text` starts with. Whether that is sound is for the parser to say.
std::size_t value_length(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t place = 0; place < text.size(); ++place) {
    const char mark = text[place];
    if (quoted) {
      place += mark == '\\' ? 1 : 0;
      quoted = mark != '"';
    } else if (mark == '"') {
      quoted = true;
    } else if (mark == '[' || mark == '{') {
      ++depth;
    } else if (depth == 0 && (mark == ',' || mark == ']')) {
      return place;
    } else if ((mark == ']' || mark == '}') && --depth <= 0) {
      return place + 1;
    }
  }
  return text.size();
}

/// The list of messages that `text` starts with, if it does. That is one sample, and no list of samples.
std::string_view leading_chat(std::string_view text) {
  const std::size_t start = text.find_first_not_of(json_blanks);
  if (start == std::string_view::npos || text[start] != '[') return {};
  const std::string_view list = text.substr(start);
  const std::string_view items = list.substr(std::min(list.find_first_not_of(json_blanks, 1), list.size()));
  const std::string_view first_item = items.substr(0, value_length(items));
  return is_bare_message(first_item) ? list.substr(0, value_length(list)) : std::string_view();
}

}  // namespace

void for_each_json_sample(std::string_view name, std::string_view text,
                          const std::function<void(std::size_t, std::string_view)>& visit) {
  std::string_view rest = plain_text(name, text);
  const std::string_view chat = leading_chat(rest);
  const bool has_chat_on_each_line = !chat.empty() && chat.find_first_of("\r\n") == std::string_view::npos;
  if (has_chat_on_each_line || !is_one_document(rest)) {
    for_each_line(name, text, visit);
    return;
  }
  std::size_t line = 1;
  const auto pass = [&](std::size_t length) {
    const std::size_t end = std::min(rest.find_first_not_of(json_blanks, length), rest.size());
    line += std::ranges::count(rest.substr(0, end), '\n');
    rest.remove_prefix(end);
  };
  pass(0);
  const bool is_list = rest.starts_with('[') && chat.empty();
  if (is_list) pass(1);
  while (!rest.empty() && !rest.starts_with(']')) {
    const std::size_t length = value_length(rest);
    visit(line, rest.substr(0, length));
    pass(length);
    if (rest.starts_with(',')) pass(1);
  }
  if (is_list && rest.empty())
    throw InputError(
        fmt::format("{}:{}: the list has no end, so the file may have been cut short", name, line));
  if (is_list) pass(1);
  if (!rest.empty()) throw InputError(fmt::format("{}:{}: more follows the end of the list", name, line));
}

}  // namespace hpinfer::inputs

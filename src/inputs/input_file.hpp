// The one place where files of text are read, and images' bytes.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace hpinfer::inputs {

/// The bytes of a file or a pipe. Throws InputError if it cannot be read or is longer than `max_bytes`.
std::string read_input_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Without a byte-order mark. Throws an InputError that starts with `name` if this is no UTF-8 text.
std::string_view plain_text(std::string_view name, std::string_view bytes);

/// Without the blanks at its ends.
inline std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char mark) { return mark == ' ' || mark == '\t' || mark == '\f' || mark == '\v'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Throws an InputError, "path:line: cause".
[[noreturn]] void reject_line(std::string_view path, std::size_t line, std::string_view cause);

/// Visits the lines of `plain_text` that are not blank, trimmed, with their numbers from 1. A line may end in
/// LF, CRLF or CR.
void for_each_line(std::string_view name, std::string_view text,
                   const std::function<void(std::size_t number, std::string_view line)>& visit);

/// Of a file that the system or a program keeps, and that may be missing: then there are none.
std::vector<std::string> lines_if_readable(const std::filesystem::path& file);
std::string first_line(const std::filesystem::path& file);

}  // namespace hpinfer::inputs

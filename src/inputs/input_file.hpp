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

/// Visits the lines of `plain_text` that are not blank, trimmed, with their numbers from 1. A line may end in
/// LF, CRLF or CR.
void for_each_line(std::string_view name, std::string_view text,
                   const std::function<void(std::size_t number, std::string_view line)>& visit);

/// Of a file that the system or a program keeps, and that may be missing: then there are none.
std::vector<std::string> lines_if_readable(const std::filesystem::path& file);
std::string first_line(const std::filesystem::path& file);

}  // namespace hpinfer::inputs

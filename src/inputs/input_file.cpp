#include "inputs/input_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <system_error>

#include "records/errors.hpp"

namespace hpinfer::inputs {

std::string read_input_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const auto too_long = [&] {
    return InputError(
        fmt::format("{}: such a file may hold {} MiB at most", path.string(), max_bytes >> 20U));
  };
  std::string bytes;
  std::error_code unsized;  // as a pipe is
  if (const auto size = std::filesystem::file_size(path, unsized); !unsized) {
    if (size > max_bytes) throw too_long();
    bytes.reserve(size);
  }
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  std::array<char, 65536> block{};
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > max_bytes) throw too_long();
  }
  if (!file || std::ferror(file.get()))
    throw InputError(
        fmt::format("{}: cannot read it: {}", path.string(), std::generic_category().message(errno)));
  return bytes;
}

std::string_view plain_text(std::string_view name, std::string_view bytes) {
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (bytes.find('\0') != std::string_view::npos)
    throw InputError(fmt::format("{}: this is UTF-16 or a binary file; save it as UTF-8 text", name));
  return bytes.substr(bytes.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

void reject_line(std::string_view path, std::size_t line, std::string_view cause) {
  throw InputError(fmt::format("{}:{}: {}", path, line, cause));
}

void for_each_line(std::string_view name, std::string_view text,
                   const std::function<void(std::size_t, std::string_view)>& visit) {
  text = plain_text(name, text);
  for (std::size_t number = 1; !text.empty(); ++number) {
    const auto* const end =
        std::ranges::find_if(text, [](char mark) { return mark == '\n' || mark == '\r'; });
    std::string_view line(text.begin(), end);
    text.remove_prefix(line.size());
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    line = trimmed(plain_text(name, line));  // files get joined with cat, each with its mark
    if (!line.empty()) visit(number, line);
  }
}

std::vector<std::string> lines_if_readable(const std::filesystem::path& file) {
  std::ifstream stream(file);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string first_line(const std::filesystem::path& file) {
  const std::vector<std::string> lines = lines_if_readable(file);
  return lines.empty() ? "" : lines.front();
}

}  // namespace hpinfer::inputs

#include "inputs/line_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "inputs/input_file.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

constexpr std::size_t streamed_block_bytes = 64U << 10U;

[[noreturn]] void reject_unreadable(std::string_view path) {
  throw InputError(fmt::format("{}: cannot read it: {}", path, std::generic_category().message(errno)));
}

/// Before it is opened, since opening a pipe waits for a writer.
void require_regular_file(const std::string& path) {
  std::error_code absent;  // opening it will say why
  const auto status = std::filesystem::status(path, absent);
  if (is_directory(status)) throw InputError(fmt::format("{}: this is a folder; name one file", path));
  if (is_other(status)) {
    throw InputError(fmt::format(
        "{}: this is a pipe or a device, and it must be read more than once; save it as a file", path));
  }
}

}  // namespace

LineStream::LineStream(std::string path) : path_(std::move(path)) {
  require_regular_file(path_);
  file_.open(path_, std::ios::binary);
  if (!file_) reject_unreadable(path_);
  read_block();
  if (buffer_.starts_with("\x1F\x8B"))
    throw InputError(fmt::format("{}: this is compressed with gzip; unpack it with gunzip", path_));
  start_ = buffer_.size() - plain_text(path_, buffer_).size();
}

/// Drops the lines that were given out. False at the end of the file.
bool LineStream::read_block() {
  buffer_.erase(0, std::exchange(start_, 0));
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + streamed_block_bytes);
  file_.read(&buffer_[kept], streamed_block_bytes);
  if (file_.bad()) reject_unreadable(path_);
  buffer_.resize(kept + file_.gcount());
  return buffer_.size() > kept;
}

/// The length of the next line. Reads on until all of it is in the buffer, with its end.
std::size_t LineStream::measure_line() {
  std::size_t length = 0;
  bool may_go_on = true;
  while (may_go_on) {
    length += std::strcspn(&buffer_[start_ + length], "\r\n");
    if (length > max_streamed_line_bytes) {
      reject_line(path_, number_ + 1,
                  fmt::format("a line may hold {} MiB at most", max_streamed_line_bytes >> 20U));
    }
    const bool has_room_for_crlf = start_ + length + 2 <= buffer_.size();
    may_go_on = !has_room_for_crlf && read_block();
  }
  return length;
}

std::optional<std::string_view> LineStream::next() {
  const std::size_t length = measure_line();
  const std::string_view rest = std::string_view(buffer_).substr(start_);
  if (rest.empty()) return std::nullopt;
  ++number_;
  const std::string_view end = rest.substr(length, 2);
  if (end.starts_with('\0')) reject_line(path_, number_, "it has a zero byte, so the file may be damaged");
  start_ = std::min(start_ + length + (end == "\r\n" ? 2 : 1), buffer_.size());
  return plain_text(path_, rest.substr(0, length));  // files get joined with cat, each with its mark
}

}  // namespace hpinfer::inputs

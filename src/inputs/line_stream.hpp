// The lines of a file of any length, in flat memory.
#pragma once

#include <cstddef>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace hpinfer::inputs {

inline constexpr std::size_t max_streamed_line_bytes = 16U << 20U;

/// All members throw InputError.
class LineStream {
 public:
  /// Takes only a file that can be read again, so no pipe.
  explicit LineStream(std::string path);

  /// Without its LF, CRLF or CR, and without a byte-order mark. Valid until the next call.
  std::optional<std::string_view> next();

  const std::string& path() const { return path_; }
  /// Of the line that `next` gave last, from 1.
  std::size_t number() const { return number_; }

 private:
  bool read_block();
  std::size_t measure_line();

  std::string path_;
  std::ifstream file_;
  std::string buffer_;
  std::size_t start_ = 0;  ///< of the next line, in `buffer_`
  std::size_t number_ = 0;
};

}  // namespace hpinfer::inputs

// A trace's file as rows of cells, whatever its format.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "inputs/trace_columns.hpp"

namespace hpinfer::inputs {

/// Starts before the first row. All members throw InputError.
class TraceRows {
 public:
  virtual ~TraceRows() = default;

  /// Moves to the next row, without parsing it. False at the end.
  virtual bool advance() = 0;
  /// Of the current row, in the order of `columns().names`. Valid until the next `advance`.
  virtual std::span<const std::string_view> cells() = 0;
  /// On which the current row starts.
  virtual std::size_t line() const = 0;

  virtual const TraceColumns& columns() const = 0;
  /// Those of `columns()`, and the first few others that the parsed rows had.
  virtual const std::vector<std::string>& names_seen() const = 0;
  /// Empty if the file does not show which one it uses.
  virtual std::optional<char> decimal_mark() const = 0;
  /// A shell command that prints FILE in the order of its times.
  virtual std::string sort_command(bool times_are_dates) const = 0;
};

std::unique_ptr<TraceRows> open_csv_rows(const std::string& path);
std::unique_ptr<TraceRows> open_json_rows(const std::string& path);

inline bool is_blank_or_comment(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t");
  return first == std::string_view::npos || line[first] == '#';
}

}  // namespace hpinfer::inputs

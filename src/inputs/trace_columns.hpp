// What the names of a trace's columns mean. In JSON Lines the keys are the columns.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpinfer::inputs {

enum class ColumnRole : std::uint8_t { time, input_tokens, output_tokens, prefix_hashes, unused };

ColumnRole role_of_column(std::string_view name);

struct TraceColumns {
  std::vector<std::string> names;
  // Places in `names`. A trace has both counts or neither.
  std::size_t time = 0;
  std::optional<std::size_t> input_tokens;
  std::optional<std::size_t> output_tokens;
  /// Empty if neither the column's name nor a published layout gives it. Then the times must be dates.
  std::optional<std::chrono::nanoseconds> time_unit;
};

/// Throws an InputError that names the line with these names.
TraceColumns find_trace_columns(std::vector<std::string> names, std::string_view path, std::size_t line);

/// Whole messages on those of `names` that are not used.
std::vector<std::string> unused_column_warnings(const std::vector<std::string>& names, std::string_view path);

}  // namespace hpinfer::inputs

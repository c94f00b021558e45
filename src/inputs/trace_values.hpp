// The times and the counts of tokens that a trace's cells hold.
#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace hpinfer::inputs {

/// Says what is wrong with a value, as in "is not a number". The caller knows the line and the column.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The point or comma in a number that can only be a decimal mark: that of 0,5, and not that of 1,234.
std::optional<char> certain_decimal_mark(std::string_view number);

/// Whether a time is meant as a date, in whatever spelling, and not as a number.
bool looks_like_date(std::string_view time);

// These throw BadValue. The file's `decimal_mark`, if it is known, settles what 1,234 and 1.234 mean.

/// Exact to the nanosecond, also for a time since 1970. `unit` is a power of ten, up to a second.
std::chrono::nanoseconds parse_elapsed(std::string_view number, std::chrono::nanoseconds unit,
                                       std::optional<char> decimal_mark);

/// ISO 8601, as the time since 1970. A time without a zone is taken as UTC.
std::chrono::nanoseconds parse_date_time(std::string_view text);

int parse_token_count(std::string_view number, std::optional<char> decimal_mark);

}  // namespace hpinfer::inputs

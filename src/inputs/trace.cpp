#include "inputs/trace.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "inputs/input_file.hpp"
#include "inputs/line_stream.hpp"
#include "inputs/trace_values.hpp"
#include "records/errors.hpp"

namespace hpinfer::inputs {
namespace {

/// By the contents, since a file's name may be anything.
bool holds_json(const std::string& path) {
  LineStream lines(path);
  while (const auto text = lines.next()) {
    if (is_blank_or_comment(*text)) continue;
    const std::string_view first = trimmed(*text);
    return first.starts_with('{') || first == "[" ||
           (first.starts_with('[') && trimmed(first.substr(1)).starts_with('{'));
  }
  throw InputError(fmt::format("{}: it is empty", path));
}

double in_seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

TraceReader::TraceReader(const std::string& path) : path_(path) {
  const auto open_rows = holds_json(path) ? open_json_rows : open_csv_rows;
  rows_ = open_rows(path);
  find_first_request();
  rows_ = open_rows(path);
}

/// Ahead of time, since a reader that passes that line must still count from it.
void TraceReader::find_first_request() {
  if (!rows_->advance()) throw InputError(fmt::format("{}: it has a header and no requests", path_));
  times_are_dates_ = looks_like_date(rows_->cells()[rows_->columns().time]);
  Entry entry = parse_row();
  while (!is_request(entry.line)) {
    if (!rows_->advance())
      throw InputError(fmt::format("{}: it has no requests, since every line has 0 tokens in or out", path_));
    entry = parse_row();
  }
  first_request_clock_ = entry.clock;
}

TraceReader::Entry TraceReader::parse_row() {
  const TraceColumns& columns = rows_->columns();
  const std::span<const std::string_view> cells = rows_->cells();
  const auto value_of = [&](std::size_t column, const auto& parse) {
    if (cells[column].empty())
      reject_line(path_, rows_->line(), fmt::format("it has no value for {}", columns.names[column]));
    try {
      return parse(cells[column]);
    } catch (const BadValue& problem) {
      reject_line(path_, rows_->line(),
                  fmt::format("{} {:.60?} {}", columns.names[column], cells[column], problem.what()));
    }
  };
  const auto clock = [&](std::string_view cell) {
    if (times_are_dates_) return parse_date_time(cell);
    if (!columns.time_unit)
      throw BadValue(
          "is no date, and has no known unit; rename the column time_s for seconds or time_ms for "
          "milliseconds");
    return parse_elapsed(cell, *columns.time_unit, rows_->decimal_mark());
  };
  const auto count = [&](std::string_view cell) { return parse_token_count(cell, rows_->decimal_mark()); };

  Entry entry{.line = {.line = rows_->line()}, .clock = value_of(columns.time, clock)};
  if (columns.input_tokens) entry.line.input_tokens = value_of(*columns.input_tokens, count);
  if (columns.output_tokens) entry.line.output_tokens = value_of(*columns.output_tokens, count);
  return entry;
}

std::optional<TraceLine> TraceReader::next() {
  if (!rows_->advance()) return std::nullopt;
  Entry entry = parse_row();
  if (previous_ && entry.clock < previous_->clock) {
    reject_line(path_, entry.line.line,
                fmt::format("its time is {:g} s before that of line {}; sort the file by time, as with: {}",
                            in_seconds(previous_->clock - entry.clock), previous_->line.line,
                            rows_->sort_command(times_are_dates_)));
  }
  previous_ = entry;
  entry.line.time_s = std::max(0.0, in_seconds(entry.clock - first_request_clock_));
  return entry.line;
}

}  // namespace hpinfer::inputs

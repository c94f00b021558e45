// The times and lengths of recorded requests, in CSV or JSON Lines.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inputs/trace_rows.hpp"

namespace hpinfer::inputs {

struct TraceLine {
  std::size_t line = 0;
  double time_s = 0;     ///< since the file's first request; 0 for a failed line before that
  int input_tokens = 0;  ///< both are 0 in a trace without lengths
  int output_tokens = 0;

  bool operator==(const TraceLine&) const = default;
};

/// Takes flat memory, whatever the file's length. All members throw InputError, "path:line: cause".
class TraceReader {
 public:
  /// The file has at least one request.
  explicit TraceReader(const std::string& path);

  bool has_lengths() const { return rows_->columns().input_tokens.has_value(); }

  /// Gives failed lines too. Times never go backwards.
  std::optional<TraceLine> next();

  /// Skips the line that `next` would give, without parsing it. False at the end.
  bool pass() { return rows_->advance(); }

  /// False for a failed line, which has 0 tokens in or out.
  bool is_request(const TraceLine& line) const {
    return !has_lengths() || (line.input_tokens > 0 && line.output_tokens > 0);
  }

  /// Whole messages on the columns that are not used, as far as the file has been parsed.
  std::vector<std::string> warnings() const { return unused_column_warnings(rows_->names_seen(), path_); }

 private:
  struct Entry {
    TraceLine line;                    ///< still without its time
    std::chrono::nanoseconds clock{};  ///< the time as the file counts it
  };

  Entry parse_row();
  void find_first_request();

  std::string path_;
  std::unique_ptr<TraceRows> rows_;
  bool times_are_dates_ = false;
  std::chrono::nanoseconds first_request_clock_{};
  std::optional<Entry> previous_;
};

}  // namespace hpinfer::inputs

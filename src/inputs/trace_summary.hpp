// What a test must know of a whole trace before it starts.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace hpinfer::inputs {

struct LengthRange {
  int least = 1;
  int most = 1U << 20U;

  int clamp(int tokens) const { return std::clamp(tokens, least, most); }
  auto operator<=>(const LengthRange&) const = default;
};

struct LengthLimits {
  LengthRange input;
  LengthRange output;

  auto operator<=>(const LengthLimits&) const = default;
};

/// Of the requests. Failed lines count only in `warnings`.
struct TraceSummary {
  std::int64_t requests = 0;  ///< at least one
  double last_time_s = 0;
  bool has_lengths = false;

  // After clamping to the limits. All are 0 in a trace without lengths.
  double mean_input = 0;
  double mean_output = 0;
  int longest_input = 0;
  int longest_output = 0;
  int longest_request = 0;       ///< the input and the output of one line
  std::size_t longest_line = 0;  ///< the first line with that many
  std::int64_t clamped = 0;      ///< requests that the limits changed

  /// Of the times and lengths before clamping, so neither the limits nor the file's format change it.
  std::uint64_t digest = 0;
  std::vector<std::string> warnings;  ///< whole messages
};

/// Checks every line, once for each path and limits. Calls `heartbeat` now and then. Throws InputError.
const TraceSummary& summary_of_trace(const std::string& path, const LengthLimits& limits,
                                     const std::function<void()>& heartbeat = {});

/// The requests whose time is less than `time_s`. Reads only that far. Throws InputError.
std::int64_t requests_before(const std::string& path, double time_s);

}  // namespace hpinfer::inputs

#include "inputs/trace_summary.hpp"

#include <fmt/format.h>

#include <bit>
#include <map>
#include <utility>

#include "inputs/trace.hpp"

namespace hpinfer::inputs {
namespace {

constexpr std::int64_t lines_per_heartbeat = 10'000;

class TraceTotals {
 public:
  TraceTotals(bool has_lengths, const LengthLimits& limits)
      : limits_(limits), summary_{.has_lengths = has_lengths, .digest = 1} {}

  void add(const TraceLine& request) {
    ++summary_.requests;
    summary_.last_time_s = request.time_s;
    add_to_digest(std::bit_cast<std::uint64_t>(request.time_s));
    add_to_digest(request.input_tokens);
    add_to_digest(request.output_tokens);
    if (summary_.has_lengths) add_lengths(request);
  }

  TraceSummary summary() const {
    TraceSummary summary = summary_;
    summary.mean_input = static_cast<double>(input_tokens_) / static_cast<double>(summary.requests);
    summary.mean_output = static_cast<double>(output_tokens_) / static_cast<double>(summary.requests);
    return summary;
  }

 private:
  void add_to_digest(std::uint64_t number) {
    summary_.digest = (summary_.digest ^ number) * 0x9E3779B97F4A7C15U;
    summary_.digest ^= summary_.digest >> 29U;
  }

  void add_lengths(const TraceLine& request) {
    const int input = limits_.input.clamp(request.input_tokens);
    const int output = limits_.output.clamp(request.output_tokens);
    if (input != request.input_tokens || output != request.output_tokens) ++summary_.clamped;
    input_tokens_ += input;
    output_tokens_ += output;
    summary_.longest_input = std::max(summary_.longest_input, input);
    summary_.longest_output = std::max(summary_.longest_output, output);
    if (input + output > summary_.longest_request) {
      summary_.longest_request = input + output;
      summary_.longest_line = request.line;
    }
  }

  LengthLimits limits_;
  TraceSummary summary_;
  std::int64_t input_tokens_ = 0;
  std::int64_t output_tokens_ = 0;
};

TraceSummary summarise_trace(const std::string& path, const LengthLimits& limits,
                             const std::function<void()>& heartbeat) {
  TraceReader reader(path);
  TraceTotals totals(reader.has_lengths(), limits);
  std::int64_t lines = 0;
  std::int64_t failed = 0;
  std::size_t first_failed = 0;
  while (const auto line = reader.next()) {
    if (++lines % lines_per_heartbeat == 0 && heartbeat) heartbeat();
    if (reader.is_request(*line)) {
      totals.add(*line);
    } else if (++failed == 1) {
      first_failed = line->line;
    }
  }
  TraceSummary summary = totals.summary();
  summary.warnings = reader.warnings();
  if (failed > 0) {
    summary.warnings.push_back(fmt::format(
        "{}: failed requests, with 0 tokens in or out, are left out: {} of {}, the first on line {}", path,
        failed, lines, first_failed));
  }
  return summary;
}

}  // namespace

const TraceSummary& summary_of_trace(const std::string& path, const LengthLimits& limits,
                                     const std::function<void()>& heartbeat) {
  static std::map<std::pair<std::string, LengthLimits>, TraceSummary> summaries;
  const std::pair key(path, limits);
  if (!summaries.contains(key)) summaries.emplace(key, summarise_trace(path, limits, heartbeat));
  return summaries.at(key);
}

std::int64_t requests_before(const std::string& path, double time_s) {
  TraceReader reader(path);
  std::int64_t requests = 0;
  while (const auto line = reader.next()) {
    if (line->time_s >= time_s) break;
    if (reader.is_request(*line)) ++requests;
  }
  return requests;
}

}  // namespace hpinfer::inputs

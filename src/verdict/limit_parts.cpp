#include "verdict/limit_parts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "records/text.hpp"

namespace hpinfer::verdict {

using records::TrafficRow;

void Times::add(const TrafficRow& row) {
  ++ranks;
  whole += row.whole_ms;
  compute += row.compute_ms;
  waiting += row.waiting_ms;
  latency += row.latency_ms;
  wire += row.wire_ms;
  bytes_per_s += row.link_bytes_per_s.value_or(0);
}

Times times_of(std::span<const TrafficRow> rows) {
  Times times;
  for (const TrafficRow& row : rows) times.add(row);
  return times;
}

std::vector<TrafficRow> rows_of(const TestResult& test, std::string_view kind) {
  std::vector<TrafficRow> rows;
  std::ranges::copy_if(test.traffic, std::back_inserter(rows),
                       [&](const TrafficRow& row) { return row.kind == kind; });
  return rows;
}

std::string percent(double part, double whole) { return fmt::format("{:.0f}%", 100 * part / whole); }

Limit link_limit(const Times& times, std::string_view period) {
  const std::string link = records::format_bytes(times.bytes_per_s / times.ranks) + "/s";
  if (times.wire >= times.latency) {
    return {"network", fmt::format("Link bandwidth is the limit: at {}, bytes are on the wire for {} of {}.",
                                   link, percent(times.wire, times.whole), period)};
  }
  return {"network",
          fmt::format("Link latency is the limit: it takes {} of {}, and the bytes only {} at {}.",
                      percent(times.latency, times.whole), period, percent(times.wire, times.whole), link)};
}

}  // namespace hpinfer::verdict

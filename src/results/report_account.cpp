
#include <algorithm>
#include <vector>

#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

using records::TrafficRow;
using Rows = std::vector<TrafficRow>;

constexpr std::size_t most_ranks_listed = 8;

/// Over the rows that have the figure.
template <class Figure>
std::optional<double> mean_of(const Rows& rows, Figure TrafficRow::* member) {
  double sum = 0;
  int known = 0;
  for (const TrafficRow& row : rows) {
    const std::optional<double> value = row.*member;
    sum += value.value_or(0);
    known += value ? 1 : 0;
  }
  return known > 0 ? std::optional(sum / known) : std::nullopt;
}

/// One line: the mean of `rows`, which may be a single one.
void add_line(Table& table, const std::string& test, const std::string& who, const Rows& rows) {
  const auto mean = [&](auto member) { return mean_of(rows, member); };
  const auto time = [&](auto member) {
    const std::optional<double> value = mean(member);
    return value && *value < 1 ? ms(value) : figure(value);
  };
  const auto bytes = [&](auto member) { return mean(member) ? records::format_bytes(*mean(member)) : "-"; };
  table.add({test, rows.front().kind, who, time(&TrafficRow::whole_ms), time(&TrafficRow::compute_ms),
             time(&TrafficRow::waiting_ms), time(&TrafficRow::latency_ms), time(&TrafficRow::wire_ms),
             bytes(&TrafficRow::sent_bytes), bytes(&TrafficRow::received_bytes),
             percent(mean(&TrafficRow::transfer_utilisation)), percent(mean(&TrafficRow::whole_utilisation)),
             time(&TrafficRow::link_latency_ms), bytes(&TrafficRow::link_bytes_per_s)});
}

void add_ranks(Table& table, const std::string& test, const Rows& rows) {
  const auto add_rank = [&](const TrafficRow& row) { add_line(table, test, count(row.rank), {row}); };
  if (rows.size() <= most_ranks_listed) {
    std::ranges::for_each(rows, add_rank);
    return;
  }
  add_line(table, test, "mean", rows);
  std::vector<int> shown;
  for (const auto part :
       {&TrafficRow::compute_ms, &TrafficRow::waiting_ms, &TrafficRow::latency_ms, &TrafficRow::wire_ms}) {
    const TrafficRow& extreme = *std::ranges::max_element(rows, {}, part);
    if (std::ranges::count(shown, extreme.rank) > 0) continue;
    shown.push_back(extreme.rank);
    add_rank(extreme);
  }
}

}  // namespace

std::string account_table(const JobResult& result) {
  Table table({"<Test", "<Per", "Rank", "Whole", "Compute", "Waiting", "Latency", "Wire", "Sent", "Received",
               "Link use", "Of whole", "Fit ms", "Fit per s"});
  for (const auto& test : result.tests) {
    for (const char* kind : {"decode", "prefill", "batch"}) {
      Rows rows = test.traffic;
      std::erase_if(rows, [&](const TrafficRow& row) { return row.kind != kind; });
      const auto linked = [](const TrafficRow& row) { return row.link_bytes_per_s.has_value(); };
      if (std::ranges::any_of(rows, linked)) add_ranks(table, label_of(test), rows);
    }
  }
  return table.text("Between ranks, in ms per step or batch; a decode step is one token of each sequence");
}

std::string limits(const JobResult& result) {
  std::string text;
  for (const auto& test : result.tests) {
    if (!test.limit_sentence.empty()) text += paragraph(label_of(test), 8, test.limit_sentence);
  }
  return text.empty() ? text : "\nLimits\n" + text;
}

}  // namespace hpinfer::results

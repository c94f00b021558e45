#include "verdict/traffic_account.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "records/text.hpp"

namespace hpinfer::verdict {
namespace {

using records::TrafficRow;

/// The clients time the transfers.
struct Transfers {
  double requests = 0;
  double sum_ms = 0;

  void add(const RankRow& client, double sign) {
    if (client.sent_bytes == 0) return;
    requests += sign * static_cast<double>(client.requests);
    sum_ms += sign * static_cast<double>(client.requests) * client.stages.transfer_ms;
  }
  [[nodiscard]] double mean_ms() const { return requests > 0 ? sum_ms / requests : 0; }
};

TrafficRow batch_row(const RankRow& rank, double duration_s, double transfer_ms,
                     const std::optional<LinkModel>& link) {
  const auto batches = static_cast<double>(rank.batches);
  TrafficRow row{.rank = rank.rank,
                 .kind = "batch",
                 .group = rank.cell,
                 .timed = rank.batches,
                 .answers = static_cast<double>(rank.served) / batches,
                 .whole_ms = 1e3 * duration_s / batches,
                 .compute_ms = 1e3 * rank.busy_s / batches,
                 .sent_bytes = static_cast<double>(rank.sent_bytes) / batches,
                 .received_bytes = static_cast<double>(rank.received_bytes) / batches};
  if (link) {
    row.wire_ms = std::min(1e3 * row.received_bytes / link->bytes_per_s, row.whole_ms);
    // Transfers that queue for the link overlap each other, and the link has only so much time for a batch.
    row.latency_ms = std::clamp(transfer_ms, row.wire_ms, row.whole_ms) - row.wire_ms;
    add_link(row, *link);
  }
  row.waiting_ms = std::max(0.0, row.whole_ms - row.compute_ms - row.latency_ms - row.wire_ms);
  return row;
}

}  // namespace

void add_link(TrafficRow& row, const LinkModel& link) {
  const double exchange_ms = row.latency_ms + row.wire_ms;
  if (exchange_ms > 0) row.transfer_utilisation = row.wire_ms / exchange_ms;
  if (row.whole_ms > 0) row.whole_utilisation = row.wire_ms / row.whole_ms;
  row.link_latency_ms = 1e3 * link.latency_s;
  row.link_bytes_per_s = link.bytes_per_s;
}

std::vector<TrafficRow> batch_account(const TestResult& test,
                                      std::span<const std::optional<LinkModel>> links) {
  std::map<int, Transfers> by_cell;
  for (const RankRow& rank : test.ranks) by_cell[rank.cell].add(rank, 1);
  std::vector<TrafficRow> rows;
  for (const RankRow& rank : test.ranks) {
    if (rank.batches == 0) continue;
    Transfers of_others = by_cell[rank.cell];
    of_others.add(rank, -1);
    rows.push_back(batch_row(rank, test.duration_s, of_others.mean_ms(), links[rank.rank]));
  }
  return rows;
}

std::optional<std::string> crowded_answer_path(const TestResult& test,
                                               std::span<const std::optional<LinkModel>> links,
                                               std::size_t answer_bytes) {
  if (links.empty()) return std::nullopt;
  for (const RankRow& row : test.ranks) {
    const std::optional<LinkModel>& link = links[row.rank];
    const double bytes_per_s = static_cast<double>(row.served * answer_bytes) / test.duration_s;
    if (!link || bytes_per_s < link->bytes_per_s / 2) continue;
    return fmt::format(
        "Answers return over MPI, where rank {} sends {}/s on a link of {}/s. That may limit the rate: see "
        "whether MPI uses the fast network.",
        row.rank, records::format_bytes(bytes_per_s), records::format_bytes(link->bytes_per_s));
  }
  return std::nullopt;
}

}  // namespace hpinfer::verdict

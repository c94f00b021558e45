#include "verdict/traffic_account.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "records/text.hpp"

namespace hpinfer::verdict {
namespace {

using records::TrafficRow;

double total(const std::vector<double>& times) { return std::reduce(times.begin(), times.end()); }

/// The last shard to enter an all-reduce waits for no one, so the least time is that of the exchange.
double least_times_s(std::span<const ShardTimes> shards) {
  std::vector<double> least = shards.front().all_reduce_s;
  for (const ShardTimes& shard : shards)
    std::ranges::transform(least, shard.all_reduce_s, least.begin(), std::ranges::min);
  return total(least);
}

/// On a slow link, shards take turns at being last: each finds the others' bytes there and leaves while its
/// own are still on the wire. So time that all shards spend is exchange too, as far as the fit explains it.
double exchange_s(std::span<const ShardTimes> shards, double fitted_s) {
  double spent_by_all_s = std::numeric_limits<double>::max();
  for (const ShardTimes& shard : shards) spent_by_all_s = std::min(spent_by_all_s, total(shard.all_reduce_s));
  return std::max(least_times_s(shards), std::min(spent_by_all_s, fitted_s));
}

void add_link(TrafficRow& row, const LinkModel& link) {
  const double exchange_ms = row.latency_ms + row.wire_ms;
  if (exchange_ms > 0) row.transfer_utilisation = row.wire_ms / exchange_ms;
  if (row.whole_ms > 0) row.whole_utilisation = row.wire_ms / row.whole_ms;
  row.link_latency_ms = 1e3 * link.latency_s;
  row.link_bytes_per_s = link.bytes_per_s;
}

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

StepAccount::StepAccount(std::vector<int> ranks, LinkModel link)
    : ranks_(std::move(ranks)),
      link_(link),
      decode_{.step_s = std::vector<double>(ranks_.size()),
              .all_reduce_s = std::vector<double>(ranks_.size())},
      prefill_(decode_) {}

void StepAccount::add(const TimedStep& step) {
  const auto differs = [&](const ShardTimes& shard) {
    return shard.all_reduce_s.size() != step.shards.front().all_reduce_s.size();
  };
  if (step.shards.size() != ranks_.size() || std::ranges::any_of(step.shards, differs))
    throw std::runtime_error("the shards of a step did not all time the same all-reduces");
  const auto all_reduces = static_cast<double>(step.shards.front().all_reduce_s.size());
  const double fitted_wire_s = all_reduces * step.sent_bytes / link_.bytes_per_s;
  const double exchanged_s = exchange_s(step.shards, all_reduces * link_.latency_s + fitted_wire_s);

  Sums& sums = step.decode ? decode_ : prefill_;
  ++sums.steps;
  sums.weight += step.weight;
  sums.tokens += step.weight * step.tokens;
  sums.sent_bytes += step.weight * all_reduces * step.sent_bytes;
  sums.exchange_s += step.weight * exchanged_s;
  sums.wire_s += step.weight * std::min(exchanged_s, fitted_wire_s);
  for (std::size_t shard = 0; shard < ranks_.size(); ++shard) {
    sums.step_s[shard] += step.weight * step.shards[shard].step_s;
    sums.all_reduce_s[shard] += step.weight * total(step.shards[shard].all_reduce_s);
  }
}

TrafficRow StepAccount::row(const Sums& sums, std::size_t shard, const char* kind) const {
  const auto mean_ms = [&](double sum_s) { return 1e3 * std::max(sum_s, 0.0) / sums.weight; };
  TrafficRow row{.rank = ranks_[shard],
                 .kind = kind,
                 .group = ranks_.front(),
                 .timed = sums.steps,
                 .answers = sums.tokens / sums.weight,
                 .whole_ms = mean_ms(sums.step_s[shard]),
                 .compute_ms = mean_ms(sums.step_s[shard] - sums.all_reduce_s[shard]),
                 .waiting_ms = mean_ms(sums.all_reduce_s[shard] - sums.exchange_s),
                 .latency_ms = mean_ms(sums.exchange_s - sums.wire_s),
                 .wire_ms = mean_ms(sums.wire_s),
                 .sent_bytes = sums.sent_bytes / sums.weight,
                 .received_bytes = sums.sent_bytes / sums.weight};
  add_link(row, link_);
  return row;
}

std::vector<TrafficRow> StepAccount::rows() const {
  std::vector<TrafficRow> rows;
  for (const auto& [sums, kind] : {std::pair(&decode_, "decode"), std::pair(&prefill_, "prefill")}) {
    if (sums->steps == 0) continue;
    for (std::size_t shard = 0; shard < ranks_.size(); ++shard) rows.push_back(row(*sums, shard, kind));
  }
  return rows;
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

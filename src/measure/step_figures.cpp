#include "measure/step_figures.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace hpinfer::measure {
namespace {

std::optional<double> ratio(double amount, double whole) {
  return whole > 0 ? std::optional(amount / whole) : std::nullopt;
}

void add_split_figures(TestResult& test, std::span<const RankStepCounts> ranks) {
  serving::SplitCounts all;
  double active_s = 0;  // of all ranks
  for (const auto& [steps, replica] : ranks) {
    const verdict::StepAccount& account = steps.split.account;
    all.sent_bytes += steps.split.sent_bytes;
    all.useful_bytes += steps.split.useful_bytes;
    all.working_s += steps.split.working_s + account.handover_s;
    all.account.busiest_picks += account.busiest_picks;
    all.account.mean_picks += account.mean_picks;
    active_s += steps.active_s * static_cast<double>(replica.size());
    ranks::append(test.traffic, account.traffic);
    ranks::append(test.exchanges, account.exchanges);
  }
  records::TokenFigures& tokens = *test.tokens;
  tokens.exchanged_bytes = std::llround(all.sent_bytes);
  tokens.useful_bytes = std::llround(all.useful_bytes);
  test.moved_bytes += *tokens.exchanged_bytes;
  tokens.expert_imbalance = ratio(all.account.busiest_picks, all.account.mean_picks);
  if (test.ranks.front().stage)
    tokens.pipeline_idle_share = ratio(std::max(active_s - all.working_s, 0.0), active_s);
}

}  // namespace

RankStepCounts step_counts_of(const RankOutcome& outcome) {
  RankStepCounts counts{outcome.steps};
  models::ParallelLayout peer = outcome.cell.layout;
  for (int place = 0; place < std::ssize(outcome.steps.faults); ++place) {
    peer.tensor.index = place % peer.tensor.count;
    peer.stage.index = place / peer.tensor.count;
    counts.replica.push_back(outcome.cell.copy.at(peer.place()));
  }
  return counts;
}

void add_step_figures(TestResult& test, std::span<const RankStepCounts> ranks) {
  records::TokenFigures& tokens = *test.tokens;
  serving::StepCounts all;
  for (const auto& [steps, replica] : ranks) {
    all.prefill_s += steps.prefill_s;
    all.decode_s += steps.decode_s;
    all.prefill_tokens += steps.prefill_tokens;
    all.decode_tokens += steps.decode_tokens;
    all.decode_bytes += steps.decode_bytes;
    tokens.peak_cache_share = std::max(tokens.peak_cache_share, steps.peak_cache_share);
    for (std::size_t place = 0; place < replica.size(); ++place) {
      test.ranks.at(replica[place]).wrong_receipts = steps.faults[place].wrong_receipts;
      test.ranks.at(replica[place]).wrong_handovers = steps.faults[place].wrong_handovers;
    }
  }
  tokens.replicas = static_cast<int>(std::ranges::count_if(test.ranks, &RankRow::serves));
  tokens.prefill_s = all.prefill_s / tokens.replicas;
  tokens.decode_s = all.decode_s / tokens.replicas;
  tokens.prefill_tokens_per_s = ratio(static_cast<double>(all.prefill_tokens), all.prefill_s);
  tokens.decode_tokens_per_s = ratio(static_cast<double>(all.decode_tokens), all.decode_s);
  tokens.decode_bytes_per_s = ratio(all.decode_bytes, all.decode_s);
  // Rank 0 always computes.
  if (test.ranks.front().copy) add_split_figures(test, ranks);
}

}  // namespace hpinfer::measure

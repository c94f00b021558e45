#include "measure/token_figures.hpp"

#include <algorithm>
#include <cmath>

#include "measure/merge_histograms.hpp"
#include "measure/step_figures.hpp"

namespace hpinfer::measure {
namespace {

void add_token_rates(TestResult& test, double answered_output_tokens, double answers) {
  records::TokenFigures& tokens = *test.tokens;
  if (test.duration_s > 0) tokens.tokens_per_s = static_cast<double>(tokens.output_tokens) / test.duration_s;
  if (answers == 0) return;
  tokens.mean_output_tokens = answered_output_tokens / answers;
  // A window cuts through long answers. Counting those that end in it would be off by one for each user.
  if (test.users) {
    test.samples_per_s = tokens.tokens_per_s / *tokens.mean_output_tokens;
    if (test.per_sample_flops) test.tflop_per_s = *test.per_sample_flops * test.samples_per_s * 1e-12;
  }
  // Only a server can count the tokens of a text, and it may not say.
  if (tokens.input_tokens == 0) return;
  tokens.mean_input_tokens = static_cast<double>(tokens.input_tokens) / answers;
  tokens.input_tokens_per_s = test.samples_per_s * *tokens.mean_input_tokens;
}

}  // namespace

void add_token_figures(const ranks::Team& team, const RankOutcome& outcome, TestResult& test) {
  const collectives::Communicator& world = team.world();
  const serving::TokenLedger& ledger = *outcome.ledger.tokens;
  const auto late = [&](const serving::Latencies& latencies) {
    return latencies.bound_ms ? std::optional(world.sum(latencies.late)) : std::nullopt;
  };
  const load::Histogram ttft = merge_histograms(world, ledger.ttft.histogram);
  const load::Histogram tpot = merge_histograms(world, ledger.tpot.histogram);
  const load::Histogram gaps = merge_histograms(world, ledger.gaps);
  const auto answered_output_tokens = static_cast<double>(world.sum(ledger.output_tokens));
  double arrived_tokens = ledger.arrived_tokens;
  world.sum(std::span(&arrived_tokens, 1));
  records::TokenFigures tokens{.input_tokens = world.sum(ledger.input_tokens),
                               .output_tokens = std::llround(arrived_tokens),
                               .ttft = ttft.summary(),
                               .tpot = tpot.summary(),
                               .ttft_over_bound = late(ledger.ttft),
                               .tpot_over_bound = late(ledger.tpot)};
  tokens.latency_over_bound = late(outcome.ledger.latency);
  tokens.token_gap = gaps.summary();
  tokens.longest_gap = merge_histograms(world, ledger.longest_gaps).summary();
  const std::vector<RankStepCounts> steps = ranks::gather(world, step_counts_of(outcome));
  if (!team.leads()) return;
  test.tokens = tokens;
  add_token_rates(test, answered_output_tokens, static_cast<double>(ttft.count()));
  test.token_gap_histogram = gaps.bins(-1, 1);
  test.ttft_histogram = ttft.bins(-1, 1);
  test.tpot_histogram = tpot.bins(-1, 1);
  if (std::ranges::any_of(test.ranks, &RankRow::serves)) add_step_figures(test, steps);
}

}  // namespace hpinfer::measure

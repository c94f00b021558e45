#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

std::string bandwidth(std::optional<double> bytes_per_s) {
  return bytes_per_s > 0 ? records::format_bytes(*bytes_per_s) + "/s" : "-";
}

std::string times_table(const JobResult& result) {
  const SweptColumns swept(result);
  Table table(swept.headings({"<Test", "Tokens/s", "TTFT p50", "TTFT p99", "TTFT bound", "TTFT over",
                              "TPOT p50", "TPOT p99", "TPOT bound", "TPOT over", "J/token"},
                             1));
  for (const auto& test : result.tests) {
    if (!test.tokens) continue;
    const auto& tokens = *test.tokens;
    table.add(swept.row(
        test,
        {label_of(test), figure(tokens.tokens_per_s), figure_in(tokens.ttft, &LatencySummary::p50_ms),
         figure_in(tokens.ttft, &LatencySummary::p99_ms), figure(test.settings.ttft_bound_ms),
         count(tokens.ttft_over_bound), figure_in(tokens.tpot, &LatencySummary::p50_ms),
         figure_in(tokens.tpot, &LatencySummary::p99_ms), figure(test.settings.tpot_bound_ms),
         count(tokens.tpot_over_bound), test.energy.empty() ? "-" : figure(test.energy.front().per_token_j)},
        1));
  }
  table.drop_if_empty({"TTFT bound", "TTFT over", "TPOT bound", "TPOT over"});
  return table.text("Language models: time to first token and per output token, in ms");
}

std::string gaps_table(const JobResult& result) {
  Table table({"<Test", "p50", "p90", "p99", "p99.9", "Max", "Each answer's longest: p50", "p90"});
  for (const auto& test : result.tests) {
    if (!test.tokens || !test.tokens->token_gap) continue;
    const LatencySummary& gap = *test.tokens->token_gap;
    const auto& longest = test.tokens->longest_gap;
    table.add({label_of(test), figure(gap.p50_ms), figure(gap.p90_ms), figure(gap.p99_ms),
               figure(gap.p999_ms), figure(gap.max_ms), figure_in(longest, &LatencySummary::p50_ms),
               figure_in(longest, &LatencySummary::p90_ms)});
  }
  return table.text("Language models: the gaps between two tokens of one answer, in ms");
}

std::string replica_table(const JobResult& result) {
  Table table({"<Test", "Replicas", "Ranks each", "Prefill s", "Tokens/s", "Decode s", "Tokens/s",
               "Decode reads", "Of memory's", "Cache tokens", "Peak use"});
  for (const auto& test : result.tests) {
    if (!test.tokens || test.endpoint) continue;
    const auto& tokens = *test.tokens;
    table.add({label_of(test), count(tokens.replicas),
               count(test.settings.ranks_per_copy() / test.settings.expert_parallel.value_or(1)),
               figure(tokens.prefill_s), figure(tokens.prefill_tokens_per_s), figure(tokens.decode_s),
               figure(tokens.decode_tokens_per_s), bandwidth(tokens.decode_bytes_per_s),
               percent(tokens.decode_bandwidth_share), count(tokens.cache_tokens),
               percent(tokens.peak_cache_share)});
  }
  return table.text("Language models: the mean replica");
}

}  // namespace

std::string token_tables(const JobResult& result) {
  return times_table(result) + gaps_table(result) + replica_table(result);
}

}  // namespace hpinfer::results

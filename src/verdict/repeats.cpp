#include "verdict/repeats.hpp"

#include <map>
#include <string>

#include "load/statistics.hpp"

namespace hpinfer::verdict {

std::vector<records::RepeatSummary> summarise_repeats(std::span<const TestResult> runs) {
  std::map<int, std::map<std::string, std::vector<double>, std::greater<>>> figures;
  for (const TestResult& run : runs) {
    if (!run.valid) continue;
    auto& values = figures[run.test_index];
    values["samples_per_s"].push_back(run.samples_per_s);
    if (run.tokens) values["tokens_per_s"].push_back(run.tokens->tokens_per_s);
    if (run.latency) values["p99_ms"].push_back(run.latency->p99_ms);
    if (!run.energy.empty() && run.energy.front().per_sample_j)
      values["per_sample_j"].push_back(*run.energy.front().per_sample_j);
  }
  std::vector<records::RepeatSummary> summaries;
  for (const auto& [test_index, named] : figures) {
    for (const auto& [figure, values] : named) {
      if (values.size() < 2) continue;
      records::RepeatSummary& summary = summaries.emplace_back(load::summarise(values));
      summary.test_index = test_index;
      summary.figure = figure;
    }
  }
  return summaries;
}

}  // namespace hpinfer::verdict

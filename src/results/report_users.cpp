// What each user gets: the closed loops, and the share of requests within their bounds.
#include <fmt/format.h>

#include <algorithm>

#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

std::string layout_in(const TestResult& test) {
  const TestSettings& settings = test.settings;
  if (test.endpoint) return "outside";
  return fmt::format("{}x{}x{}", settings.tensor_parallel.value_or(1), settings.expert_parallel.value_or(1),
                     settings.pipeline_parallel.value_or(1));
}

std::string token_loops(const JobResult& result) {
  const bool on_cpus = std::ranges::any_of(result.tests, [](const TestResult& test) {
    return test.users && !test.endpoint && !is_gpu(test.settings.backend);
  });
  Table table({"<Test", "<TPxEPxPP", "In", "Out", "Users", "Tokens/s", on_cpus ? "Per rank" : "Per GPU",
               "Per user", "TTFT p50", "TTFT p90", "Longest gap", "Fill s", "<Steady"});
  for (const TestResult& test : result.tests) {
    if (!test.users || !test.tokens) continue;
    const records::TokenFigures& tokens = *test.tokens;
    table.add({label_of(test), layout_in(test), figure(tokens.mean_input_tokens),
               figure(tokens.mean_output_tokens), count(test.settings.concurrency),
               figure(tokens.tokens_per_s), figure(tokens_per_s_per_gpu(test)),
               figure(tokens_per_s_per_user(test)), figure_in(tokens.ttft, &LatencySummary::p50_ms),
               figure_in(tokens.ttft, &LatencySummary::p90_ms),
               figure_in(tokens.longest_gap, &LatencySummary::p50_ms), figure(test.users->fill_s),
               test.users->steady ? "yes" : "NO"});
  }
  return table.text(
      "Users: output tokens/s in the steady window; per user, 1000 / p90 TPOT. Times in ms; the gap is the "
      "median answer's");
}

std::string sample_loops(const JobResult& result) {
  Table table({"<Test", "Users", "Think s", "Requests/s", "Mean ms", "p99 ms", "Fill s", "<Steady"});
  for (const TestResult& test : result.tests) {
    if (!test.users || test.tokens) continue;
    table.add({label_of(test), count(test.settings.concurrency), figure(test.users->mean_think_s),
               figure(test.samples_per_s), figure_in(test.latency, &LatencySummary::mean_ms),
               figure_in(test.latency, &LatencySummary::p99_ms), figure(test.users->fill_s),
               test.users->steady ? "yes" : "NO"});
  }
  table.drop_if_empty({"Think s"});
  return table.text("Users: requests in the steady window");
}

std::string ends_of_curves(const JobResult& result) {
  std::string text;
  int previous = -1;
  for (const auto& [test_index, reason] : result.skipped) {
    if (test_index != previous + 1)
      text += paragraph(count(test_index), 8, "The curve ends here: " + reason + '.');
    previous = test_index;
  }
  return text.empty() ? text : "\nCurves that stopped by themselves\n" + text;
}

}  // namespace

std::string users_tables(const JobResult& result) {
  return token_loops(result) + sample_loops(result) + ends_of_curves(result);
}

std::string goodput_table(const JobResult& result, ReportLength length) {
  Table table({"<Test", "Met all bounds", "Requests/s", "Output tokens/s"});
  for (const TestResult& test : result.tests) {
    // A Server test's verdict says as much.
    if (!test.goodput || (!test.users && length == ReportLength::brief)) continue;
    table.add({label_of(test), percent(test.goodput->met_share), figure(test.goodput->requests_per_s),
               figure(test.goodput->tokens_per_s)});
  }
  table.drop_if_empty({"Output tokens/s"});
  return table.text("Goodput: the requests that met their bounds");
}

}  // namespace hpinfer::results

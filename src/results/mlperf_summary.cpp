// Labels and their spacing are those of LoadGen 6.0, irregular as they are.
#include "results/mlperf_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <optional>
#include <span>
#include <utility>

#include "load/early_stopping.hpp"
#include "load/scenario.hpp"

namespace hpinfer::results {
namespace {

using records::HistogramBin;
using Bins = std::span<const HistogramBin>;

constexpr std::array scenario_names{"Offline", "Server", "SingleStream", "MultiStream"};

std::int64_t nanoseconds(double milliseconds) { return std::llround(milliseconds * 1e6); }
const char* yes_or_no(bool holds) { return holds ? "Yes" : "NO"; }

/// So that a name or a server's message cannot pass for a line of the summary.
std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return text;
}

std::int64_t count_of(Bins bins) {
  std::int64_t count = 0;
  for (const HistogramBin& bin : bins) count += bin.count;
  return count;
}

/// The latency at 0-based `place` in ascending order, rounded up as the summary's own percentiles are.
std::optional<double> sorted_ms(Bins bins, const LatencySummary& summary, std::int64_t place) {
  for (const HistogramBin& bin : bins) {
    place -= bin.count;
    if (place < 0) return std::min(bin.upper_ms, summary.max_ms);
  }
  return std::nullopt;
}

/// One of the times that LoadGen reports.
struct ReportedTime {
  std::string_view extreme_label;
  std::string_view percentile_label;
  std::size_t width;  ///< of either label in full, up to its colon
};
constexpr ReportedTime latency_figure{"latency", "latency", 32};
constexpr ReportedTime ttft_figure{"First Token latency", "first token latency", 44};
constexpr ReportedTime tpot_figure{"Time per Output Token", "time to output token", 46};

class Writer {
 public:
  Writer(const TestResult& test, std::int64_t failed_requests)
      : test_(test), settings_(test.settings), scenario_(test.settings.scenario), errors_(failed_requests) {}

  std::string write() && {
    title("MLPerf Results Summary");
    line("SUT name : hpinfer {} (not an MLPerf result)", on_one_line(settings_.model));
    line("Scenario : {}", scenario_names.at(static_cast<std::size_t>(scenario_)));
    line("Mode     : PerformanceOnly");
    headline();
    verdict();
    early_stopping();
    line("");
    title("Additional Stats");
    statistics();
    line("");
    title("Test Parameters Used");
    parameters();
    line("");
    warnings_and_errors();
    // Last, since some scripts find a line by its number.
    line("");
    line("This is not an MLPerf result. hpinfer measured it by rules of its own, without LoadGen,");
    line("and MLCommons has not verified it. Only the layout is MLPerf's.");
    return std::move(text_);
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Arguments>(arguments)...);
    text_ += '\n';
  }

  void title(std::string_view name) { line("{0:=<48}\n{1}\n{0:=<48}", "", name); }

  [[nodiscard]] bool server() const { return scenario_ == Scenario::server; }
  [[nodiscard]] bool answered() const { return test_.requests > 0; }

  void headline() {
    if (!answered()) return;
    const auto& tokens = test_.tokens;
    if (scenario_ == Scenario::offline) {
      line("Samples per second: {:g}", test_.samples_per_s);
      if (tokens) line("Tokens per second: {:g}", tokens->tokens_per_s);
    } else if (server()) {
      line("Completed samples per second    : {:.2f}", test_.samples_per_s);
      if (tokens) line("Completed tokens per second: {:.2f}", tokens->tokens_per_s);
    } else {
      const auto judged =
          scenario_ == Scenario::single_stream ? &LatencySummary::p90_ms : &LatencySummary::p99_ms;
      const double percent = 100 * load::judged_percentile(scenario_);
      if (test_.latency)
        line("{:.1f}th percentile latency (ns) : {}", percent, nanoseconds(*test_.latency.*judged));
      if (tokens && tokens->ttft)
        line("{:.1f}th first token percentile latency (ns) : {}", percent,
             nanoseconds(*tokens->ttft.*judged));
    }
  }

  /// Server: the requests over the bound that most of them broke.
  [[nodiscard]] std::int64_t most_late() const {
    if (!test_.tokens) return test_.over_bound.value_or(0);
    const records::TokenFigures& tokens = *test_.tokens;
    return std::max({tokens.ttft_over_bound, tokens.tpot_over_bound, tokens.latency_over_bound}).value_or(0);
  }

  void verdict() {
    line("Result is : {}", test_.valid ? "VALID" : "INVALID");
    if (server())
      line("  Performance constraints satisfied : {}", yes_or_no(most_late() * 100 < test_.requests));
    // A valid run's last answer may come just before its time is up.
    const bool lasted = test_.valid || (!test_.overloaded && test_.duration_s >= settings_.duration_s);
    line("  Min duration satisfied : {}", yes_or_no(lasted));
    line("  Min queries satisfied : {}", yes_or_no(answered() && test_.requests >= settings_.min_requests));
    line("  Early stopping satisfied: {}", yes_or_no(test_.requests >= test_.requests_required.value_or(0)));
    if (test_.valid) return;
    line("Recommendations:");
    for (const std::string& reason : test_.reasons) line(" * {}", on_one_line(reason));
  }

  void server_early_stopping(std::string_view prefix, std::int64_t late) {
    line("{}Early Stopping Result:", prefix);
    const std::int64_t missing = load::requests_required(0.99, late) - test_.requests;
    if (missing <= 0) {
      line(" * Run successful.");
      return;
    }
    line(" * Run unsuccessful.\n * Processed {} queries.", test_.requests);
    line(" * Would need to run at least {} more queries,", missing);
    line(" with the run being successful if every additional\n query were under latency.");
  }

  void stream_early_stopping() {
    line("Early Stopping Result:");
    const double share = load::judged_percentile(scenario_);
    const std::int64_t required = load::requests_required(share, 1);
    if (!test_.early_stopping_ms) {
      line(" * Only processed {} queries.", test_.requests);
      line(" * Need to process at least {} queries for early stopping.", required);
      return;
    }
    line(" * Processed at least {} queries ({}).", required, test_.requests);
    line(" * Would discard {} highest latency queries.",
         load::late_allowed(share, test_.requests).value_or(1) - 1);
    line(" * Early stopping {:.1f}th percentile estimate: {}", 100 * share,
         nanoseconds(*test_.early_stopping_ms));
    if (scenario_ != Scenario::single_stream || !test_.latency) return;
    const std::int64_t late = load::late_allowed(0.99, test_.requests).value_or(0);
    if (late == 0) {
      line(" * Not enough queries processed for 99.0th percentile");
      line(" early stopping estimate (would need to process at\n least {} total queries).",
           load::requests_required(0.99, 1));
    } else if (const auto estimate = sorted_ms(test_.histogram, *test_.latency, test_.requests - late)) {
      line(" * Early stopping 99.0th percentile estimate: {}", nanoseconds(*estimate));
    }
  }

  void early_stopping() {
    if (load::is_stream(scenario_)) stream_early_stopping();
    if (!server()) return;
    if (!test_.tokens) {
      server_early_stopping("", most_late());
      return;
    }
    const records::TokenFigures& tokens = *test_.tokens;
    if (settings_.ttft_bound_ms) server_early_stopping("TTFT ", tokens.ttft_over_bound.value_or(0));
    if (settings_.tpot_bound_ms) server_early_stopping("TPOT ", tokens.tpot_over_bound.value_or(0));
    if (settings_.latency_bound_ms) server_early_stopping("", tokens.latency_over_bound.value_or(0));
  }

  void distribution(const ReportedTime& figure, const std::optional<LatencySummary>& summary, Bins bins) {
    if (!summary) return;
    for (const auto& [name, ms] :
         {std::pair{"Min", summary->min_ms}, {"Max", summary->max_ms}, {"Mean", summary->mean_ms}})
      line("{:{}}: {}", fmt::format("{} {} (ns)", name, figure.extreme_label), figure.width, nanoseconds(ms));
    const auto p97 =
        sorted_ms(bins, *summary, static_cast<std::int64_t>(static_cast<double>(count_of(bins)) * 0.97));
    for (const auto& [percent, ms] : {std::pair<double, std::optional<double>>{50, summary->p50_ms},
                                      {90, summary->p90_ms},
                                      {95, summary->p95_ms},
                                      {97, p97},
                                      {99, summary->p99_ms},
                                      {99.9, summary->p999_ms}}) {
      if (ms) line("{:.2f} percentile {} (ns)   : {}", percent, figure.percentile_label, nanoseconds(*ms));
    }
  }

  /// Each rank that sends has a stream of its own.
  [[nodiscard]] std::int64_t streams() const {
    return std::max<std::int64_t>(
        std::ranges::count_if(test_.ranks, [](const auto& row) { return row.issued > 0; }), 1);
  }

  /// The offered rate, where a schedule ran on or was given up, since its end is not recorded.
  [[nodiscard]] double scheduled_per_s() const {
    if (settings_.min_requests > 0 || test_.overloaded) return *test_.rate_offered_per_s;
    std::int64_t issued = 0;
    for (const RankRow& row : test_.ranks) issued += row.issued;
    return static_cast<double>(issued) / settings_.duration_s;
  }

  void statistics() {
    if (scenario_ == Scenario::single_stream && test_.latency) {
      line("QPS w/ loadgen overhead         : {:.2f}", test_.samples_per_s);
      line("QPS w/o loadgen overhead        : {:.2f}",
           1e3 * static_cast<double>(streams()) / test_.latency->mean_ms);
      line("");
    }
    if (test_.rate_offered_per_s) line("Scheduled samples per second : {:.2f}", scheduled_per_s());
    if (scenario_ == Scenario::multi_stream) line("Per-query latency:  ");
    distribution(latency_figure, test_.latency, test_.histogram);
    if (!test_.tokens || scenario_ == Scenario::offline || !answered()) return;
    line("");
    line("{}: {:.2f}",
         server() ? "Completed tokens per second                 " : "TPS w/ loadgen overhead         ",
         test_.tokens->tokens_per_s);
    distribution(ttft_figure, test_.tokens->ttft, test_.ttft_histogram);
    line("");
    distribution(tpot_figure, test_.tokens->tpot, test_.tpot_histogram);
  }

  void parameters() {
    line("samples_per_query : {}",
         scenario_ == Scenario::offline ? test_.samples : load::samples_per_request(scenario_));
    if (test_.rate_offered_per_s) line("target_qps : {:g}", *test_.rate_offered_per_s);
    if (server() && settings_.ttft_bound_ms)
      line("ttft_latency (ns): {}", nanoseconds(*settings_.ttft_bound_ms));
    if (server() && settings_.tpot_bound_ms)
      line("tpot_latency (ns): {}", nanoseconds(*settings_.tpot_bound_ms));
    if (!server() || settings_.latency_bound_ms)
      line("target_latency (ns): {}", server() ? nanoseconds(*settings_.latency_bound_ms) : 0);
    line("max_async_queries : {}",
         load::is_stream(scenario_) ? streams() : settings_.concurrency.value_or(0));
    line("min_duration (ms): {}", std::llround(settings_.duration_s * 1e3));
    line("max_duration (ms): 0");
    line("min_query_count : {}", settings_.min_requests);
    line("max_query_count : 0");
    for (const char* use : {"qsl", "sample_index", "schedule"}) line("{}_rng_seed : {}", use, settings_.seed);
    for (const char* off : {"accuracy_log_rng_seed", "accuracy_log_probability",
                            "accuracy_log_sampling_target", "print_timestamps", "performance_issue_unique",
                            "performance_issue_same", "performance_issue_same_index"})
      line("{} : 0", off);
  }

  void tally(std::int64_t count, std::string_view one, std::string_view many, std::string_view none) {
    if (count == 0) {
      line("No {} encountered during test.", none);
    } else {
      line("{} {} encountered. See hpinfer's report.", count, count == 1 ? one : many);
    }
  }

  void warnings_and_errors() {
    for (const RankRow& row : test_.ranks) {
      errors_ += row.wrong_ids + row.wrong_checksums + row.wrong_receipts + row.wrong_handovers;
      if (row.pick_error && test_.replay && !(*row.pick_error <= test_.replay->pick_error_limit)) ++errors_;
      if (row.residual && test_.residual_limit && !(*row.residual <= *test_.residual_limit)) ++errors_;
    }
    tally(std::ssize(test_.notes), "warning", "warnings", "warnings");
    line("");
    tally(errors_, "ERROR", "ERRORS", "errors");
  }

  const TestResult& test_;
  const TestSettings& settings_;
  Scenario scenario_;
  std::int64_t errors_;
  std::string text_;
};

}  // namespace

std::string mlperf_summary(const TestResult& test, std::int64_t failed_requests) {
  return Writer(test, failed_requests).write();
}

}  // namespace hpinfer::results

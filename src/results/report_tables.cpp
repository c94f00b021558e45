#include <fmt/format.h>

#include <algorithm>

#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

std::string stages_table(const JobResult& result) {
  Table table({"<Test", "Send lag", "Ingest", "Pre-process", "Pack", "Transfer", "Queue", "Copy-in",
               "Compute", "Return", "Mean", "p99.9", "Max", "Clock error"});
  for (const auto& test : result.tests) {
    if (!test.stages || test.endpoint) continue;
    const auto part = [&](double Stages::* member) { return stage_ms(test, member); };
    table.add({label_of(test), part(&Stages::send_lag_ms), part(&Stages::ingest_ms),
               part(&Stages::preprocess_ms), part(&Stages::pack_ms), part(&Stages::transfer_ms),
               part(&Stages::queue_ms), part(&Stages::copy_in_ms), part(&Stages::compute_ms),
               part(&Stages::return_ms), latency_ms(test, &LatencySummary::mean_ms),
               latency_ms(test, &LatencySummary::p999_ms), latency_ms(test, &LatencySummary::max_ms),
               ms(test.clock_uncertainty_ms)});
  }
  table.drop_if_empty({"Ingest", "Pre-process"});
  return table.text("Latency in ms: the stages add up to the mean");
}

std::string traffic_table(const JobResult& result) {
  Table table(
      {"<Test", "Seconds", "Requests", "Mean batch", "Busy", "Moved", "Per second", "<Route", "<Limited by"});
  for (const auto& test : result.tests) {
    const auto moved = static_cast<double>(test.moved_bytes);
    table.add({label_of(test), figure(test.duration_s), count(test.requests), figure(test.mean_batch),
               test.endpoint ? "-" : percent(test.utilisation), records::format_bytes(moved),
               test.duration_s > 0 ? records::format_bytes(moved / test.duration_s) : "-",
               test.transport_route, test.limited_by});
  }
  return table.text("Work and traffic");
}

std::string server_table(const JobResult& result) {
  Table table({"<Test", "Offered/s", "Served/s", "Bound ms", "p99 ms", "Over bound", "Requests", "Required",
               "Latency growth"});
  for (const auto& test : result.tests) {
    if (test.settings.scenario != Scenario::server) continue;
    table.add({label_of(test), figure(test.rate_offered_per_s), figure(test.samples_per_s),
               figure(test.settings.latency_bound_ms), figure_in(test.latency, &LatencySummary::p99_ms),
               count(test.over_bound), count(test.requests), count(test.requests_required),
               percent(test.latency_growth)});
  }
  return table.text("Server");
}

std::string streams_table(const JobResult& result) {
  Table table({"<Test", "<Percentile", "At most ms", "Requests", "Required"});
  for (const auto& test : result.tests) {
    const bool single = test.settings.scenario == Scenario::single_stream;
    if (!single && test.settings.scenario != Scenario::multi_stream) continue;
    table.add({label_of(test), single ? "p90" : "p99", figure(test.early_stopping_ms), count(test.requests),
               count(test.requests_required)});
  }
  return table.text("Streams: the early-stopping bound on latency");
}

std::string search_table(const JobResult& result) {
  Table table(
      {"<Test", "<Step", "Offered/s", "Seconds", "Requests", "p99 ms", "TTFT p99", "TPOT p99", "<Outcome"});
  for (const auto& test : result.tests) {
    for (const auto& step : test.search) {
      table.add({label_of(test), step.confirming ? "full run" : "trial", figure(step.rate_per_s),
                 figure(step.duration_s), count(step.requests), figure(step.p99_ms), figure(step.ttft_p99_ms),
                 figure(step.tpot_p99_ms), step.passed ? "passed" : "failed"});
    }
  }
  table.drop_if_empty({"TTFT p99", "TPOT p99"});
  return table.text("Search for the rate that is valid half the time");
}

std::string bracket_table(const JobResult& result) {
  Table table({"<Test", "Valid at/s", "Failed at/s", "Gap"});
  for (const auto& test : result.tests) {
    if (!test.bracket) continue;
    const auto& [valid, invalid] = *test.bracket;
    table.add({label_of(test), figure(valid), figure(invalid),
               valid && invalid ? percent(*invalid / *valid - 1) : "-"});
  }
  return table.text("The search's bracket: its best valid run, and the next rate that failed");
}

std::string routes_table(const JobResult& result) {
  Table table({"<Test", "<Route", "Samples/s", "p99 ms", "Seconds", "<Outcome"});
  for (const auto& test : result.tests) {
    if (test.repeat_index > 0) continue;
    for (const auto& trial : test.route_trials) {
      table.add({count(test.test_index + 1), trial.route, figure(trial.samples_per_s), figure(trial.p99_ms),
                 figure(trial.duration_s), trial.route == test.transport_route ? "chosen" : ""});
    }
  }
  return table.text("Transport auto: a short trial of each route under the model's own load");
}

std::string energy_table(const JobResult& result) {
  Table table({"<Test", "<Scope", "<Meter", "<Method", "Devices", "Joules", "Mean W", "Idle W", "J/sample",
               "Output tokens/kWh"});
  bool measured = result.tests.empty();
  for (const auto& test : result.tests) {
    if (test.energy.empty()) table.add({label_of(test), "", "", "", "", "", "", "", "", ""});
    for (const auto& total : test.energy) {
      measured = true;
      table.add({label_of(test), total.scope, total.meter, total.method, count(total.devices),
                 figure(total.energy_j), figure(total.mean_w), figure(total.idle_w),
                 figure(total.per_sample_j), figure(tokens_per_kwh(total))});
    }
  }
  table.drop_if_empty({"Output tokens/kWh"});
  return measured ? table.text("Energy: scopes overlap, so do not add them") : "\nEnergy: not measured\n";
}

std::string repeats_table(const JobResult& result) {
  Table table(
      {"<Test", "<Figure", "Runs", "Mean", "Deviation", "Lowest", "Highest", "95% interval of the mean"});
  for (const auto& repeat : result.repeats) {
    const bool has_spread = repeat.runs > 1;
    table.add({count(repeat.test_index + 1), repeat.figure, count(repeat.runs), figure(repeat.mean),
               has_spread ? figure(repeat.deviation) : "-", figure(repeat.lowest), figure(repeat.highest),
               has_spread
                   ? fmt::format("{} to {}", figure(std::max(repeat.ci95_low, 0.0)), figure(repeat.ci95_high))
                   : "-"});
  }
  return table.text("Repeats, over the valid runs");
}

}  // namespace

std::string label_of(const TestResult& test) {
  if (test.settings.repeat > 1) return fmt::format("{}.{}", test.test_index + 1, test.repeat_index + 1);
  return std::to_string(test.test_index + 1);
}

std::string ms(std::optional<double> value) { return value ? fmt::format("{:.3f}", *value) : "-"; }

std::string stage_ms(const TestResult& test, double Stages::* stage) {
  return test.stages && has_stage(test, stage) ? ms((*test.stages).*stage) : "-";
}

std::string latency_ms(const TestResult& test, double LatencySummary::* member) {
  return test.latency ? ms((*test.latency).*member) : "-";
}

std::string precision_in(const TestSettings& settings) {
  const bool has_none =
      settings.model == "delay" || (settings.protocol && settings.precision == records::Precision::automatic);
  return std::string(has_none ? "-" : records::name_of(settings.precision));
}

std::string results_table(const JobResult& result) {
  const SweptColumns swept(result);
  Table table(swept.headings({"<Test", "<Model", "<Scenario", "<Prec.", "Batch", "Samples/s", "TFLOP/s",
                              "p50 ms", "p90 ms", "p99 ms", "Residual", "<Verdict"},
                             5));
  for (const auto& test : result.tests) {
    const auto& settings = test.settings;
    table.add(swept.row(
        test,
        {label_of(test), clipped(settings.model, model_width),
         std::string(settings.for_accuracy() ? name_of(settings.mode) : name_of(settings.scenario)),
         precision_in(settings), count(settings.batch), figure(test.samples_per_s), figure(test.tflop_per_s),
         figure_in(test.latency, &LatencySummary::p50_ms), figure_in(test.latency, &LatencySummary::p90_ms),
         figure_in(test.latency, &LatencySummary::p99_ms), figure(test.residual),
         test.valid ? "VALID" : "INVALID"},
        5));
  }
  return table.text("Results");
}

std::string detail_tables(const JobResult& result) {
  return stages_table(result) + traffic_table(result) + server_table(result) + streams_table(result) +
         search_table(result) + bracket_table(result) + routes_table(result) + energy_table(result) +
         repeats_table(result);
}

}  // namespace hpinfer::results

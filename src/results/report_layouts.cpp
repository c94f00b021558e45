// How split models were laid out, what they exchanged, and why one layout was faster than another.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "records/key_effects.hpp"
#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

using records::ExchangeRow;
using records::format_bytes;

bool is_split(const TestResult& test) { return test.tokens && test.tokens->exchanged_bytes; }

/// All ranks' bytes, over the tokens of prompts and answers together.
std::optional<double> bytes_per_token(const TestResult& test, std::optional<std::int64_t> bytes) {
  const std::int64_t tokens = test.tokens->input_tokens + test.tokens->output_tokens;
  if (!bytes || tokens == 0) return std::nullopt;
  return static_cast<double>(*bytes) / static_cast<double>(tokens);
}

std::string layout_table(const JobResult& result) {
  Table table({"<Test", "Tensor", "Expert", "Stages", "<Routing", "Sent per token", "Useful",
               "Busiest experts", "Stages idle"});
  for (const TestResult& test : result.tests) {
    if (!is_split(test)) continue;
    const TestSettings& settings = test.settings;
    const records::TokenFigures& tokens = *test.tokens;
    const auto bytes = [&](std::optional<std::int64_t> all) {
      const std::optional<double> each = bytes_per_token(test, all);
      return each ? format_bytes(*each) : "-";
    };
    table.add({label_of(test), count(settings.tensor_parallel), count(settings.expert_parallel.value_or(1)),
               count(settings.pipeline_parallel.value_or(1)),
               std::string(settings.routing ? name_of(*settings.routing) : "-"),
               bytes(tokens.exchanged_bytes), bytes(tokens.useful_bytes),
               tokens.expert_imbalance ? fmt::format("{:.2f}", *tokens.expert_imbalance) : "-",
               percent(tokens.pipeline_idle_share)});
  }
  table.drop_if_empty({"Routing", "Busiest experts", "Stages idle"});
  return table.text(
      "Split models: bytes of all ranks for a token in or out; the busiest rank's experts over the mean");
}

void add_mean_exchange(Table& table, const TestResult& test, const std::vector<ExchangeRow>& rows) {
  const auto mean = [&](double ExchangeRow::* member) {
    double sum = 0;
    for (const ExchangeRow& row : rows) sum += row.*member;
    return sum / static_cast<double>(rows.size());
  };
  const auto bytes = [&](double ExchangeRow::* member) { return format_bytes(mean(member)); };
  const ExchangeRow& first = rows.front();
  table.add({label_of(test), first.kind, first.exchange, count(first.count),
             ms(mean(&ExchangeRow::waiting_ms)), ms(mean(&ExchangeRow::latency_ms)),
             ms(mean(&ExchangeRow::wire_ms)), bytes(&ExchangeRow::sent_bytes),
             bytes(&ExchangeRow::received_bytes), bytes(&ExchangeRow::useful_bytes),
             ms(mean(&ExchangeRow::link_latency_ms)), bytes(&ExchangeRow::link_bytes_per_s)});
}

std::string exchange_table(const JobResult& result) {
  Table table({"<Test", "<Per", "<Exchange", "Count", "Waiting", "Latency", "Wire", "Sent", "Received",
               "Useful", "Fit ms", "Fit per s"});
  for (const TestResult& test : result.tests) {
    // With all-reduces alone, the table of the ranks says it all.
    if (test.settings.ranks_per_copy() == test.settings.tensor_parallel) continue;
    std::map<std::pair<std::string, std::string>, std::vector<ExchangeRow>> by_kind;
    for (const ExchangeRow& row : test.exchanges) by_kind[{row.kind, row.exchange}].push_back(row);
    for (const auto& [kind, rows] : by_kind) add_mean_exchange(table, test, rows);
  }
  return table.text("Exchanges, in ms per step of the mean rank that has them");
}

/// Of the steps' time, without the waiting.
double exchange_share(const TestResult& test) {
  double exchange_s = 0;
  double whole_s = 0;
  for (const auto& [kind, seconds] :
       {std::pair("decode", test.tokens->decode_s), {"prefill", test.tokens->prefill_s}}) {
    double exchange_ms = 0;
    double whole_ms = 0;
    for (const records::TrafficRow& row : test.traffic) {
      if (row.kind != kind) continue;
      exchange_ms += row.latency_ms + row.wire_ms;
      whole_ms += row.whole_ms;
    }
    if (whole_ms == 0) continue;
    exchange_s += seconds * exchange_ms / whole_ms;
    whole_s += seconds;
  }
  return whole_s > 0 ? exchange_s / whole_s : 0;
}

std::string costs_of(const TestResult& test) {
  std::string text =
      fmt::format("sends {} for each token, which takes {} of its steps",
                  format_bytes(bytes_per_token(test, test.tokens->exchanged_bytes).value_or(0)),
                  percent(exchange_share(test)));
  if (test.tokens->pipeline_idle_share)
    text += fmt::format(", and its stages are idle for {} of the time",
                        percent(test.tokens->pipeline_idle_share));
  return text;
}

}  // namespace

std::string layout_tables(const JobResult& result) { return layout_table(result) + exchange_table(result); }

std::string layout_comparisons(const JobResult& result) {
  std::map<std::string, std::vector<const TestResult*>> by_work;
  for (const TestResult& test : result.tests) {
    // Only there is the rate the system's own.
    const bool rated = !test.users && (test.settings.scenario != Scenario::server || !test.search.empty());
    if (!is_split(test) || !test.valid || !rated || test.repeat_index > 0) continue;
    TestSettings work = test.settings;
    work.tensor_parallel = work.expert_parallel = work.pipeline_parallel = work.batch = std::nullopt;
    by_work[fmt::format("{} {} {}", baseline_identity(work), name_of(work.backend), test.transport_route)]
        .push_back(&test);
  }
  std::string text;
  for (const auto& [work, tests] : by_work) {
    const auto [slowest, fastest] = std::ranges::minmax(tests, {}, &TestResult::samples_per_s);
    const auto layout = [](const TestSettings& settings) {
      return std::tuple(settings.tensor_parallel, settings.expert_parallel.value_or(1),
                        settings.pipeline_parallel.value_or(1));
    };
    if (layout(slowest->settings) == layout(fastest->settings)) continue;
    text +=
        paragraph(label_of(*fastest), 8,
                  fmt::format("This layout is {:.2f} times as fast as that of test {}. It {}. That one {}.",
                              fastest->samples_per_s / slowest->samples_per_s, label_of(*slowest),
                              costs_of(*fastest), costs_of(*slowest)));
  }
  return text.empty() ? text : "\nLayouts compared\n" + text;
}

}  // namespace hpinfer::results

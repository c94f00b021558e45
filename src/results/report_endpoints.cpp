// The report's tables on outside servers and on real inputs.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

constexpr std::size_t most_rows_per_test = 8;
constexpr std::size_t url_width = 44;

std::string http_stages_table(const JobResult& result) {
  Table table({"<Test", "Send lag", "Ingest", "Pre-process", "Pack", "Request-response", "(Server's own)",
               "Unpack", "Mean", "p99.9", "Max"});
  for (const TestResult& test : result.tests) {
    if (!test.endpoint || !test.stages) continue;
    const auto part = [&](double Stages::* member) { return stage_ms(test, member); };
    table.add({label_of(test), part(&Stages::send_lag_ms), part(&Stages::ingest_ms),
               part(&Stages::preprocess_ms), part(&Stages::pack_ms), part(&Stages::request_response_ms),
               ms(test.endpoint->server_ms), part(&Stages::unpack_ms),
               latency_ms(test, &LatencySummary::mean_ms), latency_ms(test, &LatencySummary::p999_ms),
               latency_ms(test, &LatencySummary::max_ms)});
  }
  return table.text("Latency of outside servers in ms: the stages add up to the mean");
}

std::string clients_table(const JobResult& result) {
  Table table({"<Test", "<Software", "Servers", "Concurrency", "Samples/s", "Failed", "New connections",
               "Received", "Client busy", "<Answers"});
  for (const TestResult& test : result.tests) {
    if (!test.endpoint) continue;
    const records::EndpointFigures& endpoint = *test.endpoint;
    table.add({label_of(test), clipped(endpoint.software, 20), count(std::ssize(endpoint.servers)),
               count(test.settings.concurrency) + (endpoint.concurrency_tuned ? " (tuned)" : ""),
               figure(test.samples_per_s), count(endpoint.failed), count(endpoint.connections),
               records::format_bytes(endpoint.received_bytes), percent(endpoint.client_busy),
               endpoint.checked ? "checked" : "NOT CHECKED"});
  }
  return table.text("Outside servers");
}

std::string servers_table(const JobResult& result) {
  Table table({"<Test", "<Server", "Requests", "Failed", "Late", "Mean ms", "Residual"});
  for (const TestResult& test : result.tests) {
    if (!test.endpoint || test.endpoint->servers.size() < 2) continue;
    std::vector<records::ServerRow> servers = test.endpoint->servers;
    std::ranges::sort(servers, std::greater(),
                      [](const auto& server) { return std::pair(server.failed, server.mean_ms); });
    servers.resize(std::min(servers.size(), most_rows_per_test));
    for (const records::ServerRow& server : servers) {
      table.add({label_of(test), clipped(server.url, url_width), count(server.requests), count(server.failed),
                 count(server.late), figure(server.mean_ms), figure(server.residual)});
    }
  }
  return table.text(fmt::format("By server: the worst {} at most, the worst first", most_rows_per_test));
}

std::string errors(const JobResult& result) {
  std::string text;
  for (const TestResult& test : result.tests) {
    if (!test.endpoint) continue;
    std::map<std::string, records::ErrorRow> kinds;
    for (const records::ErrorRow& error : test.endpoint->errors) {
      if (const auto [known, is_new] = kinds.try_emplace(error.kind, error); !is_new)
        known->second.count += error.count;
    }
    for (const auto& [kind, error] : kinds)
      text += paragraph(label_of(test), 8,
                        fmt::format("{} {}, as at {}: {}", error.count, kind, error.url, error.example));
  }
  return text.empty() ? text : "\nFailed HTTP requests; none was sent again\n" + text;
}

std::string way_of(const TestResult& test) {
  if (test.endpoint)
    return fmt::format("HTTP {}", test.settings.encoding == records::Encoding::binary ? "binary" : "JSON");
  return test.transport_route == "none" ? "local" : test.transport_route;
}

/// A column for each of `tests`.
std::string side_by_side(const std::vector<const TestResult*>& tests) {
  std::vector<std::string> headings{"<Test"};
  for (const TestResult* test : tests) headings.push_back(label_of(*test));
  Table table(headings);
  const auto add = [&](const char* name, const auto& cell_of) {
    std::vector<std::string> cells{name};
    for (const TestResult* test : tests) cells.push_back(cell_of(*test));
    table.add(cells);
  };
  const auto add_stage = [&](const char* name, double Stages::* member) {
    add(name, [&](const TestResult& test) { return stage_ms(test, member); });
  };
  add("Served by", way_of);
  add("Precision", [](const TestResult& test) { return precision_in(test.settings); });
  add("Batch", [](const TestResult& test) { return count(test.settings.batch); });
  add("Samples/s", [](const TestResult& test) { return figure(test.samples_per_s); });
  add("Of the first",
      [&](const TestResult& test) { return percent(test.samples_per_s / tests.front()->samples_per_s); });
  add("Kernels alone, samples/s", [](const TestResult& test) {
    return test.utilisation > 0 ? figure(test.samples_per_s / test.utilisation) : "-";
  });
  add_stage("Send lag", &Stages::send_lag_ms);
  add_stage("Ingest", &Stages::ingest_ms);
  add_stage("Pre-process", &Stages::preprocess_ms);
  add_stage("Pack", &Stages::pack_ms);
  add("Request-response", [](const TestResult& test) {
    const Stages& all = *test.stages;
    return ms(all.request_response_ms + all.transfer_ms + all.queue_ms + all.copy_in_ms + all.compute_ms +
              all.return_ms);
  });
  add("  of it, inference", [](const TestResult& test) {
    return ms(test.endpoint ? test.endpoint->server_ms : test.stages->compute_ms);
  });
  add_stage("Unpack", &Stages::unpack_ms);
  add("Mean latency", [](const TestResult& test) { return latency_ms(test, &LatencySummary::mean_ms); });
  add("p99 latency", [](const TestResult& test) { return latency_ms(test, &LatencySummary::p99_ms); });
  add("Verdict", [](const TestResult& test) { return test.valid ? "VALID" : "INVALID"; });
  const TestSettings& settings = tests.front()->settings;
  return table.text(fmt::format("Side by side: {} in {}, times in ms", printable(clipped(settings.model, 60)),
                                name_of(settings.scenario)));
}

}  // namespace

std::string endpoint_tables(const JobResult& result) {
  return http_stages_table(result) + clients_table(result) + servers_table(result) + errors(result);
}

std::string comparison_tables(const JobResult& result) {
  std::map<std::pair<std::string, Scenario>, std::vector<const TestResult*>> groups;
  for (const TestResult& test : result.tests) {
    if (test.stages && !test.accuracy && test.repeat_index == 0)
      groups[{test.settings.model, test.settings.scenario}].push_back(&test);
  }
  std::string text;
  for (auto& [work, tests] : groups) {
    const auto outside =
        std::ranges::count_if(tests, [](const TestResult* test) { return test->endpoint.has_value(); });
    if (outside > 0 && outside < std::ssize(tests) && tests.size() <= most_rows_per_test)
      text += side_by_side(tests);
  }
  return text;
}

std::string accuracy_table(const JobResult& result) {
  Table table({"<Test", "<Inputs", "Samples", "Predictions", "<Of", "Top-1", "Top-5"});
  const auto share = [](std::optional<double> value) {
    return value ? fmt::format("{:.3f}%", 100 * *value) : "-";
  };
  for (const TestResult& test : result.tests) {
    if (!test.accuracy) continue;
    const records::Accuracy& accuracy = *test.accuracy;
    table.add({label_of(test), clipped(test.settings.inputs, url_width), count(accuracy.samples),
               count(std::ssize(accuracy.predictions)), accuracy.kind, share(accuracy.top1),
               share(accuracy.top5)});
  }
  return table.text("Accuracy: hpinfer show FILE.h5 --predictions prints the predictions");
}

}  // namespace hpinfer::results

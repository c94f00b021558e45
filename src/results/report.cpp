#include "results/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "records/text.hpp"
#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

using Texts = std::vector<std::string>;

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Lists that may have an entry for every rank are cut short.
Texts at_most(std::size_t count, Texts texts) {
  if (texts.size() > count + 1) {
    texts[count] = fmt::format("and {} more in the result file", texts.size() - count);
    texts.resize(count + 1);
  }
  return texts;
}

std::string field(std::string_view label, std::string_view text) {
  return text.empty() ? "" : paragraph(label, 11, text);
}

std::string listed(const std::vector<Property>& properties, std::string_view between) {
  Texts entries;
  for (const auto& [name, value] : properties) entries.push_back(fmt::format("{}{}{}", name, between, value));
  return fmt::to_string(fmt::join(entries, ", "));
}

std::string value_of(const std::vector<Property>& properties, std::string_view name) {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? "-" : found->value;
}

/// A line for each kind of rank, as `kind_of` words it.
std::string kinds(std::string_view label, const JobResult& result,
                  const std::function<std::string(const RankInfo&)>& kind_of) {
  std::map<std::string, std::size_t> ranks;
  for (const auto& rank : result.ranks) ++ranks[kind_of(rank)];
  ranks.erase("");
  Texts lines;
  for (const auto& [kind, count] : ranks)
    lines.push_back(fmt::format("{} ({})", kind, counted(count, "rank")));
  std::string text;
  for (const auto& line : at_most(3, lines)) text += field(text.empty() ? label : "", line);
  return text;
}

std::string gpu_of(const RankInfo& rank) {
  if (rank.pci_bus_id.empty()) return {};
  auto text = fmt::format("{}, {}", rank.device, records::format_bytes(rank.device_memory_bytes));
  if (rank.power_limit_w) text += fmt::format(", limit {} W", figure(rank.power_limit_w));
  if (!rank.driver.empty()) text += ", driver " + rank.driver;
  return text;
}

std::string cpu_of(const RankInfo& rank) {
  return fmt::format("{}, {} a rank", rank.cpu_model, counted(rank.threads, "compute thread"));
}

std::string weights_of(const JobResult& result) {
  std::set<std::string> sources;
  for (const auto& test : result.tests) sources.insert(test.weights);
  sources.erase("");
  return fmt::to_string(fmt::join(sources, ", "));
}

std::string servers_of(const JobResult& result) {
  const auto outside =
      std::ranges::count_if(result.tests, [](const TestResult& test) { return test.endpoint.has_value(); });
  if (outside == 0) return {};
  const bool only = outside == std::ssize(result.tests) && result.probes.empty();
  return fmt::format("outside{}, on hardware that is not known. The ranks above are only their clients",
                     only ? "" : " in some tests");
}

std::string header(const JobResult& result) {
  return field("hpinfer", fmt::format("{}, commit {}, ruleset {}", value_of(result.build, "version"),
                                      value_of(result.build, "commit"), result.ruleset_version)) +
         field("SIMULATED",
               result.simulation.empty() ? "" : result.simulation + ": no figure here is a measurement") +
         field("System", listed(result.system, ": ")) +
         field("Time",
               result.end_utc.empty() ? result.start_utc : result.start_utc + " to " + result.end_utc) +
         field("Resumed", fmt::to_string(fmt::join(at_most(3, result.resumed_utc), ", "))) +
         field("Ranks", fmt::format("{} on {}", result.rank_count, counted(result.node_count, "node"))) +
         kinds("GPUs", result, gpu_of) + kinds("CPUs", result, cpu_of) +
         field("Servers", servers_of(result)) + field("Libraries", listed(result.libraries, " ")) +
         field("Weights", weights_of(result)) + field("Settings", common_settings(result));
}

std::string reasons(const JobResult& result) {
  std::string text;
  for (const auto& test : result.tests) {
    for (const auto& reason : at_most(6, test.reasons)) text += paragraph(label_of(test), 8, reason);
  }
  return text.empty() ? text : "\nWhy tests are INVALID\n" + text;
}

/// Each distinct note once, in the order of first appearance, with its tests unless it holds for all.
std::string notes(const JobResult& result) {
  Texts order;
  std::map<std::string, Texts> tests_of;
  const auto enter = [&](const std::string& note) -> Texts& {
    if (!tests_of.contains(note)) order.push_back(note);
    return tests_of[note];
  };
  for (const auto& note : result.notes) enter(note);
  for (const auto& test : result.tests) {
    for (const auto& note : test.notes) {
      auto& labels = enter(note);
      if (labels.empty() || labels.back() != label_of(test)) labels.push_back(label_of(test));
    }
  }
  for (auto& note : order) {
    const auto& labels = tests_of.at(note);
    if (labels.empty() || labels.size() == result.tests.size()) continue;
    note += fmt::format(" (test{} {})", labels.size() == 1 ? "" : "s", fmt::join(labels, ", "));
  }
  std::string text;
  for (const auto& note : at_most(20 + 2 * result.tests.size(), order)) text += paragraph("*", 2, note);
  return text.empty() ? text : "\nNotes\n" + text;
}

std::string closing(const JobResult& result) {
  const auto runs = result.tests.size() + result.probes.size();
  const std::size_t valid = std::ranges::count_if(result.tests, &TestResult::valid) +
                            std::ranges::count_if(result.probes, &ProbeResult::valid);
  std::string text = fmt::format("{} of {} valid.\n", valid, counted(runs, "run"));
  if (!result.complete) {
    text += fmt::format("INCOMPLETE: this holds {} of the {} planned.\n", runs,
                        counted(result.runs_planned, "run"));
  }
  if (result.acceptance)
    text += fmt::format("Acceptance: {}, as at the top.\n", name_of(result.acceptance->verdict));
  return text + standing(result) + "These are not MLPerf results.\n";
}

}  // namespace

std::string report(const JobResult& result, ReportLength length) {
  const std::string rule = std::string(page_width, '=') + '\n';
  std::string text = result.acceptance ? rule + acceptance_summary(result) : "";
  text += rule + header(result) + rule + score_table(result) + probe_tables(result) + results_table(result) +
          accuracy_table(result) + users_tables(result) + goodput_table(result, length);
  if (length == ReportLength::full) text += token_tables(result);
  text += differing_settings(result);
  if (length == ReportLength::full)
    text += comparison_tables(result) + endpoint_tables(result) + detail_tables(result) +
            account_table(result) + layout_tables(result);
  return text + reasons(result) + notes(result) + layout_comparisons(result) + limits(result) + '\n' + rule +
         closing(result);
}

}  // namespace hpinfer::results

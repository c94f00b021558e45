// The acceptance verdict and the scores.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "results/report_parts.hpp"
#include "results/text_layout.hpp"

namespace hpinfer::results {
namespace {

using records::Outcome;
using records::Suspect;
using Texts = std::vector<std::string>;

constexpr std::size_t label_width = 13;
constexpr std::size_t most_suspects = 5;
constexpr std::size_t most_warnings = 2;
constexpr std::size_t longest_host_list = 300;

/// A part's further findings follow its first, after semicolons.
std::string first_reasons(const std::string& reason) {
  const std::size_t cut = reason.find("; ", page_width / 2);
  return cut == std::string::npos ? reason : reason.substr(0, cut) + "; and more";
}

std::string parts(std::string_view label, const std::vector<Suspect>& suspects, std::size_t most) {
  std::string text;
  for (std::size_t index = 0; index < std::min(most, suspects.size()); ++index) {
    const Suspect& suspect = suspects[index];
    text += paragraph(label, label_width, location_of(suspect)) +
            paragraph("", label_width + 2,
                      fmt::format("{}: {}", name_of(suspect.check), first_reasons(suspect.reason)));
    if (!suspect.cause.empty()) text += paragraph("", label_width + 2, "likely cause: " + suspect.cause);
  }
  if (suspects.size() > most)
    text += paragraph(label, label_width,
                      fmt::format("and {} more, in hpinfer show --json", suspects.size() - most));
  return text;
}

/// A line for each outcome. A check that differs between nodes is on several, with its count of nodes.
std::string outcomes(const records::Acceptance& acceptance, int node_count) {
  std::map<Outcome, std::map<records::Check, int>, std::greater<>> nodes;
  for (const records::NodeCheck& check : acceptance.checks) ++nodes[check.outcome][check.check];
  std::string text;
  for (const auto& [outcome, checks] : nodes) {
    Texts names;
    for (const auto& [check, count] : checks) {
      names.emplace_back(name_of(check));
      if (count < node_count) names.back() += fmt::format(" ({} of {} nodes)", count, node_count);
    }
    text += paragraph(name_of(outcome), label_width, fmt::to_string(fmt::join(names, ", ")));
  }
  return text;
}

std::string terms_table(const records::Acceptance& acceptance) {
  constexpr std::size_t part_width = 40;
  Table table({"<Term", "<Required", "Worst", "<Outcome", "<Part"});
  for (const records::Term& term : acceptance.terms) {
    table.add({term.key, requirement_of(term), measurement_of(term), std::string(name_of(term.outcome)),
               term.part.empty() ? "-" : clipped(term.part, part_width)});
  }
  return table.text("Terms of [accept]");
}

std::string retests(const JobResult& result) {
  std::set<int> numbers;
  for (const TestResult& run : result.retests) numbers.insert(run.test_index + 1);
  for (const ProbeResult& probe : result.retested_probes) numbers.insert(probe.test_index + 1);
  if (numbers.empty()) return {};
  return paragraph("Ran again", label_width,
                   fmt::format("test{} {}, for a second look at what seemed slow",
                               numbers.size() > 1 ? "s" : "", fmt::join(numbers, ", ")));
}

std::string exclusion(const std::string& hosts) {
  if (hosts.empty()) return {};
  // On one line, to be pasted.
  return fmt::format(
      "{:<{}}--exclude={}\n", "Leave out", label_width,
      hosts.size() > longest_host_list ? "$(hpinfer show FILE.h5 --exclude)" : printable(hosts));
}

std::string_view class_prefix(records::ScoreClass size) {
  return size == records::ScoreClass::small ? "small class, " : "";
}

std::string parts_table(const records::Score& score) {
  Table table({"<Model", "Server TFLOP/s", "<Limited by", "GFLOP/J", "Local TFLOP/s", "<Limited by"});
  for (const records::ScorePart& part : score.parts) {
    table.add({part.model, figure(part.server_tflop_per_s), part.server_limited_by,
               figure(part.server_gflop_per_j), figure(part.local_tflop_per_s), part.local_limited_by});
  }
  std::string title = fmt::format("Score, {}{}-bit{}: Rserve {}, Rlocal {}, Rgemm {} TFLOP/s",
                                  class_prefix(score.class_), score.precision_bits,
                                  score.single_node ? ", single node" : "", figure(score.rserve_tflop_per_s),
                                  figure(score.rlocal_tflop_per_s), figure(score.rgemm_tflop_per_s));
  if (score.efficiency_gflop_per_j)
    title += fmt::format("; {} GFLOP/J ({})", figure(score.efficiency_gflop_per_j),
                         printable(score.efficiency_scope));
  return table.text(title);
}

std::string span_table(const records::Score& score) {
  if (!score.span || !score.rspan_tflop_per_s) return {};
  const records::SpanScore& span = *score.span;
  Table table({"<Model", "Test", "Tensor", "Expert", "Pipeline", "<Expert groups", "<Limited by"});
  table.add({span.model, count(span.test_index + 1), count(span.tensor_parallel), count(span.expert_parallel),
             count(span.pipeline_parallel),
             span.spans_nodes ? fmt::format("each spans {} nodes or more", count(span.expert_group_nodes))
                              : "not all span nodes",
             span.limited_by});
  std::string title = fmt::format("Score, {}{}-bit: Rspan {}", class_prefix(span.class_), span.precision_bits,
                                  figure(score.rspan_tflop_per_s));
  if (score.parts.empty() && score.rgemm_tflop_per_s) title += ", Rgemm " + figure(score.rgemm_tflop_per_s);
  title += fmt::format(" TFLOP/s; {} tokens/s", figure(span.tokens_per_s));
  if (span.tokens_per_kwh)
    title += fmt::format("; {} tokens/kWh ({})", figure(span.tokens_per_kwh), printable(span.energy_scope));
  return table.text(title);
}

/// Official where there is no reason against it.
std::string judgement(const std::string& label, const Texts& reasons, records::ScoreClass size,
                      const JobResult& result) {
  if (reasons.empty()) {
    return fmt::format("{}OFFICIAL{}, under ruleset {}.\n", label,
                       size == records::ScoreClass::small ? " in the small class" : "",
                       result.ruleset_version);
  }
  const std::string lead = label + "UNOFFICIAL";
  return paragraph(lead, lead.size() + 1, fmt::to_string(fmt::join(reasons, "; ")));
}

std::string job_standing(const JobResult& result) {
  const records::ScoreClass size = result.score ? result.score->class_ : records::ScoreClass::full;
  if (result.official) return judgement("", {}, size, result);
  const auto outside = [](const TestResult& test) { return test.endpoint.has_value(); };
  if (!result.score && std::ranges::any_of(result.tests, outside))
    return "UNOFFICIAL, and without a score: tests of outside servers are never official.\n";
  const auto lacks_tests = [](const std::string& reason) { return reason.starts_with("not run"); };
  const Texts& reasons = result.unofficial_reasons;
  if (reasons.empty() || (!result.score && std::ranges::any_of(reasons, lacks_tests)))
    return "UNOFFICIAL, and without a score: that takes the six tests of official.toml or small.toml.\n";
  return judgement("", reasons, size, result);
}

}  // namespace

std::string acceptance_summary(const JobResult& result) {
  if (!result.acceptance) return {};
  const records::Acceptance& acceptance = *result.acceptance;
  std::string text = paragraph("Acceptance", label_width, name_of(acceptance.verdict)) +
                     parts("Suspect", acceptance.suspects, most_suspects) + exclusion(acceptance.exclude) +
                     parts("Warning", acceptance.warnings, most_warnings);
  for (const std::string& gap : acceptance.gaps) text += paragraph("Incomplete", label_width, gap);
  return text + retests(result) + terms_table(acceptance) + '\n' + outcomes(acceptance, result.node_count);
}

std::string score_table(const JobResult& result) {
  return result.score ? parts_table(*result.score) + span_table(*result.score) : "";
}

std::string standing(const JobResult& result) {
  if (!result.score || !result.score->span) return job_standing(result);
  const records::SpanScore& span = *result.score->span;
  std::string of_span = judgement("Rspan: ", span.unofficial_reasons, span.class_, result);
  // A job with none of Rserve's tests has the standing of its Rspan.
  if (result.score->parts.empty() && result.unofficial_reasons == span.unofficial_reasons) return of_span;
  return judgement("Rserve: ", result.unofficial_reasons, result.score->class_, result) + of_span;
}

}  // namespace hpinfer::results

#include "verdict/score_span.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace hpinfer::verdict {
namespace {

constexpr double joules_per_kwh = 3.6e6;

/// The class whose Rspan a test is for, or null.
const ClassRules* span_class_of(const TestSettings& settings) {
  if (settings.probe || settings.protocol || settings.scenario != Scenario::server) return nullptr;
  for (const ClassRules* rules : {&full_class, &small_class}) {
    if (settings.model == rules->span.model) return rules;
  }
  return nullptr;
}

/// Over all runs. Empty if one of them does not tell.
std::optional<int> fewest_group_nodes(const Candidate& test) {
  std::vector<std::optional<int>> counts;
  counts.reserve(test.runs.size());
  for (const TestResult* run : test.runs)
    counts.push_back(run->tokens ? run->tokens->expert_group_nodes : std::nullopt);
  return std::ranges::min(counts);
}

bool spans_nodes(const Candidate& test) { return fewest_group_nodes(test) >= least_span_nodes; }

Objections objections_to_span(const Candidate& test) {
  const TestSettings& settings = test.first().settings;
  const ClassRules& rules = *span_class_of(settings);
  Objections objections = objections_to(test, rules, rules.span);
  if (settings.placement != records::Placement::spread)
    objections.emplace_back("the placement is not spread");
  if (settings.routing != records::Routing::balanced) objections.emplace_back("the routing is not balanced");
  if (!spans_nodes(test)) objections.emplace_back("not every expert group spans two nodes or more");
  return objections;
}

/// Of each class and league the best test. Of those a valid one, then an official one, then one of the full
/// class, then the first in the job: rates of different classes or widths cannot be compared.
std::optional<Candidate> choose_span_test(const JobResult& job) {
  const auto list_of = [](const TestSettings& test) {
    return std::pair(span_class_of(test), league_of(test));
  };
  const auto merit = [](const Candidate& test) {
    return std::tuple(test.valid(), test.objections.empty(),
                      span_class_of(test.first().settings) == &full_class);
  };
  std::optional<Candidate> best;
  std::set<std::pair<records::ScoreClass, League>> seen;
  for (const TestResult& run : job.tests) {
    const auto list = list_of(run.settings);
    if (list.first == nullptr || !seen.emplace(list.first->name, list.second).second) continue;
    const std::optional<Candidate> test = best_candidate(
        job, [&](const TestSettings& other) { return list_of(other) == list; }, objections_to_span);
    if (test && (!best || merit(*test) > merit(*best))) best = test;
  }
  return best;
}

void add_token_figures(const Candidate& test, records::SpanScore& span) {
  span.tokens_per_s = test.mean([](const TestResult& run) {
    return run.tokens ? std::optional(run.tokens->tokens_per_s) : std::nullopt;
  });
  if (!span.tokens_per_s) return;
  const auto output_tokens = [](const TestResult& run) {
    return static_cast<double>(run.tokens->output_tokens);
  };
  for (const records::EnergyTotal& total : test.first().energy) {
    if (const std::optional<double> tokens_per_j = test.per_joule(total.scope, output_tokens)) {
      span.tokens_per_kwh = *tokens_per_j * joules_per_kwh;
      span.energy_scope = total.scope;
      return;
    }
  }
}

/// With the ranks in the order of their nodes, the tensor index counts fastest, and then the expert's.
bool groups_would_span(const TestSettings& settings, std::span<const int> nodes) {
  std::vector<int> sorted(nodes.begin(), nodes.end());
  std::ranges::sort(sorted);
  const std::size_t tensor = settings.tensor_parallel.value_or(1);
  const std::size_t stage_ranks = tensor * settings.expert_parallel.value_or(1);
  for (std::size_t stage = 0; stage + stage_ranks <= sorted.size(); stage += stage_ranks) {
    for (std::size_t first = stage; first < stage + tensor; ++first) {
      if (sorted[first] == sorted[first + stage_ranks - tensor]) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Rspan> rspan_of(const JobResult& job) {
  const std::optional<Candidate> test = choose_span_test(job);
  if (!test) return std::nullopt;
  const TestResult& first = test->first();
  const TestSettings& settings = first.settings;
  records::SpanScore span{.model = settings.model,
                          .class_ = span_class_of(settings)->name,
                          .precision_bits = bits_of(settings.precision),
                          .test_index = first.test_index,
                          .unofficial_reasons = objections_to_job(job),
                          .tensor_parallel = settings.tensor_parallel.value_or(1),
                          .expert_parallel = settings.expert_parallel.value_or(1),
                          .pipeline_parallel = settings.pipeline_parallel.value_or(1),
                          .expert_group_nodes = fewest_group_nodes(*test),
                          .spans_nodes = spans_nodes(*test),
                          .limited_by = first.limited_by};
  for (const std::string& objection : test->objections)
    span.unofficial_reasons.push_back(fmt::format("{}: {} Server", objection, settings.model));
  span.official = span.unofficial_reasons.empty();
  if (test->valid()) add_token_figures(*test, span);
  return Rspan{test->tflop_per_s(), league_of(settings), span};
}

std::optional<std::string> foresee_unofficial_layout(const TestSettings& settings,
                                                     std::span<const int> nodes) {
  const ClassRules* rules = span_class_of(settings);
  if (rules == nullptr || settings.duration_s < rules->duration_s) return std::nullopt;
  // A dry run on a login node does not know the nodes of the job.
  if (settings.expert_parallel > 1 && std::ssize(nodes) < settings.ranks_per_copy()) {
    return fmt::format("with this layout, Rspan can be official only on nodes of fewer than {} ranks",
                       settings.tensor_parallel.value_or(1) * settings.expert_parallel.value_or(1));
  }
  if (settings.expert_parallel > 1 && groups_would_span(settings, nodes)) return std::nullopt;
  std::map<int, int> ranks_by_node;
  int most_ranks = 0;
  for (const int node : nodes) most_ranks = std::max(most_ranks, ++ranks_by_node[node]);
  const std::string remedy =
      ranks_by_node.size() == 1
          ? "run on two nodes or more, with expert_parallel above the ranks of one node"
          : fmt::format("set expert_parallel above the {} rank(s) of a node", most_ranks);
  return "Rspan will be UNOFFICIAL, because not every expert group spans two nodes; " + remedy;
}

}  // namespace hpinfer::verdict

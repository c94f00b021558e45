#include "verdict/score.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "records/key_effects.hpp"
#include "verdict/score_rules.hpp"

namespace hpinfer::verdict {
namespace {

using records::Precision;
using Texts = std::vector<std::string>;

int bits_of(Precision precision) {
  if (precision == Precision::fp16 || precision == Precision::bf16) return 16;
  return precision == Precision::fp8 || precision == Precision::int8 ? 8 : 32;
}

/// The runs of one test.
struct Candidate {
  std::vector<const TestResult*> runs;
  Texts objections;  ///< to its being official

  [[nodiscard]] const TestResult& first() const { return *runs.front(); }
  [[nodiscard]] bool valid() const { return std::ranges::all_of(runs, &TestResult::valid); }

  /// Empty unless every run has the figure.
  [[nodiscard]] std::optional<double> mean(
      const std::function<std::optional<double>(const TestResult&)>& figure) const {
    double sum = 0;
    for (const TestResult* run : runs) {
      const std::optional<double> value = figure(*run);
      if (!value) return std::nullopt;
      sum += *value;
    }
    return sum / static_cast<double>(runs.size());
  }

  [[nodiscard]] std::optional<double> tflop_per_s() const {
    return valid() ? mean(&TestResult::tflop_per_s) : std::nullopt;
  }

  [[nodiscard]] std::optional<double> gflop_per_j(const std::string& scope) const {
    return mean([&](const TestResult& run) -> std::optional<double> {
      const auto total = std::ranges::find(run.energy, scope, &records::EnergyTotal::scope);
      if (total == run.energy.end() || total->energy_j <= 0) return std::nullopt;
      return run.tflop_per_s.value_or(0) * 1e3 * run.duration_s / total->energy_j;
    });
  }
};

Texts objections_to(const Candidate& test, const ClassRules& rules, const ScoredWorkload& workload) {
  const TestSettings& settings = test.first().settings;
  Texts objections = records::objections_to_keys(settings);
  if (!test.valid()) objections.emplace_back("INVALID");
  // An Offline run may end a little early or late, with its last batch.
  const auto cut_short = [&](const TestResult* run) { return run->duration_s < 0.99 * rules.duration_s; };
  if (settings.duration_s < rules.duration_s || (test.valid() && std::ranges::any_of(test.runs, cut_short)))
    objections.push_back(fmt::format("shorter than {:g} s", rules.duration_s));
  if (test.first().weights != "synthetic") objections.emplace_back("the weights are not the seeded ones");
  if (bits_of(settings.precision) > rules.widest_bits)
    objections.emplace_back("the precision is not of 16 or 8 bits");
  const auto looser = [](std::optional<double> used, std::optional<double> rule) {
    return rule && (!used || *used > *rule);
  };
  if (settings.scenario == Scenario::server && (looser(settings.latency_bound_ms, workload.latency_ms) ||
                                                looser(settings.ttft_bound_ms, workload.ttft_ms) ||
                                                looser(settings.tpot_bound_ms, workload.tpot_ms))) {
    objections.emplace_back("the bounds are looser than the rules'");
  }
  return objections;
}

/// Tests that may stand in one score: a list is of one width, and a system has one backend.
using League = std::pair<int, BackendKind>;

League league_of(const TestSettings& settings) { return {bits_of(settings.precision), settings.backend}; }

/// Of the tests that fill one of the six places: a valid one, then an official one, then the fastest.
std::optional<Candidate> choose(const JobResult& job, const League& league, const ClassRules& rules,
                                const ScoredWorkload& workload, bool server) {
  std::map<int, Candidate> tests;
  for (const TestResult& run : job.tests) {
    const TestSettings& settings = run.settings;
    const bool is_spread_server =
        settings.scenario == Scenario::server && settings.placement == records::Placement::spread;
    if (settings.model == workload.model && league_of(settings) == league &&
        (server ? is_spread_server : settings.rates_devices())) {
      tests[run.test_index].runs.push_back(&run);
    }
  }
  const auto merit = [](const Candidate& test) {
    return std::tuple(test.valid(), test.objections.empty(), test.tflop_per_s());
  };
  std::optional<Candidate> best;
  for (auto& [index, test] : tests) {
    test.objections = objections_to(test, rules, workload);
    if (!best || merit(test) > merit(*best)) best = test;
  }
  return best;
}

/// By workload.
using Three = std::array<std::optional<Candidate>, scored_models>;

struct Six {
  const ClassRules* rules = &full_class;
  League league{16, BackendKind::automatic};
  Three server;
  Three local;

  [[nodiscard]] std::array<int, 3> merit() const {
    std::array<int, 3> valid_official_present{};
    for (const Three* three : {&server, &local}) {
      for (const auto& test : *three) {
        valid_official_present[0] += test && test->valid() ? 1 : 0;
        valid_official_present[1] += test && test->objections.empty() ? 1 : 0;
        valid_official_present[2] += test ? 1 : 0;
      }
    }
    return valid_official_present;
  }
};

/// The fullest class and league; of equals, the first in the job.
Six choose_six(const JobResult& job) {
  // The small class's other two models also serve for trying things out.
  const auto marks_small_class = [](const TestResult& run) { return run.settings.model == "bert-mini"; };
  std::vector<const ClassRules*> classes{&full_class};
  if (std::ranges::any_of(job.tests, marks_small_class)) classes.push_back(&small_class);
  Six best;
  for (const ClassRules* rules : classes) {
    std::set<League> seen;
    for (const TestResult& run : job.tests) {
      Six six{rules, league_of(run.settings)};
      if (!seen.insert(six.league).second) continue;
      for (std::size_t model = 0; model < scored_models; ++model) {
        six.server.at(model) = choose(job, six.league, *rules, rules->workloads.at(model), true);
        six.local.at(model) = choose(job, six.league, *rules, rules->workloads.at(model), false);
      }
      if (six.merit() > best.merit()) best = six;
    }
  }
  return best;
}

std::optional<double> geometric_mean(const std::vector<records::ScorePart>& parts,
                                     std::optional<double> records::ScorePart::* figure) {
  double product = 1;
  for (const records::ScorePart& part : parts) {
    if (!(part.*figure)) return std::nullopt;
    product *= *(part.*figure);
  }
  return std::pow(product, 1 / static_cast<double>(parts.size()));
}

std::string shared_energy_scope(const Three& tests) {
  if (!std::ranges::all_of(tests, [](const auto& test) { return test && test->valid(); })) return {};
  for (const records::EnergyTotal& total : tests.front()->first().energy) {
    const auto metered = [&](const auto& test) { return test->gflop_per_j(total.scope).has_value(); };
    if (std::ranges::all_of(tests, metered)) return total.scope;
  }
  return {};
}

std::optional<double> gemm_rate(const JobResult& job, const League& league) {
  std::optional<double> highest;
  for (const ProbeResult& probe : job.probes) {
    if (probe.settings.probe != Probe::gemm || !probe.valid) continue;
    if (probe.settings.backend != league.second) continue;
    std::map<ProbeFigure, double> sums;
    for (const ProbeRow& row : probe.rows) sums[row.figure] += row.tflop_per_s.value_or(0);
    for (const auto& [figure, sum] : sums) {
      const Precision precision = facts_of(figure).precision;
      if (precision != Precision::fp64 && bits_of(precision) == league.first)
        highest = std::max(highest.value_or(0), sum);
    }
  }
  return highest;
}

records::Score score_of(const JobResult& job, const Six& six) {
  records::Score score{.precision_bits = six.league.first,
                       .single_node = job.node_count == 1,
                       .rgemm_tflop_per_s = gemm_rate(job, six.league),
                       .efficiency_scope = shared_energy_scope(six.server),
                       .class_ = six.rules->name};
  for (std::size_t model = 0; model < scored_models; ++model) {
    records::ScorePart& part = score.parts.emplace_back();
    part.model = six.rules->workloads.at(model).model;
    if (const auto& test = six.server.at(model); test && test->valid()) {
      part.server_test_index = test->first().test_index;
      part.server_tflop_per_s = test->tflop_per_s();
      part.server_limited_by = test->first().limited_by;
      part.server_gflop_per_j = test->gflop_per_j(score.efficiency_scope);
    }
    if (const auto& test = six.local.at(model); test && test->valid()) {
      part.local_test_index = test->first().test_index;
      part.local_tflop_per_s = test->tflop_per_s();
      part.local_limited_by = test->first().limited_by;
    }
  }
  score.rserve_tflop_per_s = geometric_mean(score.parts, &records::ScorePart::server_tflop_per_s);
  score.rlocal_tflop_per_s = geometric_mean(score.parts, &records::ScorePart::local_tflop_per_s);
  score.efficiency_gflop_per_j = geometric_mean(score.parts, &records::ScorePart::server_gflop_per_j);
  return score;
}

/// One line for each objection, with the tests that it holds for.
Texts unofficial_reasons(const Six& six) {
  std::map<std::string, Texts> tests_by_objection;
  for (std::size_t model = 0; model < scored_models; ++model) {
    for (const auto& [test, kind] : {std::pair(&six.server.at(model), "Server with spread"),
                                     std::pair(&six.local.at(model), "Offline with local")}) {
      for (const std::string& objection : *test ? (*test)->objections : Texts{"not run"}) {
        tests_by_objection[objection].push_back(
            fmt::format("{} {}", six.rules->workloads.at(model).model, kind));
      }
    }
  }
  Texts reasons;
  for (const auto& [objection, tests] : tests_by_objection) {
    const bool all = tests.size() == 2 * scored_models;
    reasons.push_back(
        fmt::format("{}: {}", objection, all ? "all six tests" : fmt::to_string(fmt::join(tests, ", "))));
  }
  return reasons;
}

}  // namespace

void add_score(JobResult& job) {
  const Six six = choose_six(job);
  job.score = score_of(job, six);
  if (!job.score->rserve_tflop_per_s && !job.score->rlocal_tflop_per_s) job.score.reset();
  job.unofficial_reasons = unofficial_reasons(six);
  if (!job.simulation.empty())
    job.unofficial_reasons.insert(job.unofficial_reasons.begin(), "not a measurement: " + job.simulation);
  job.official = job.unofficial_reasons.empty();
  if (!job.official &&
      std::ranges::any_of(job.tests, [](const TestResult& run) { return run.endpoint.has_value(); }))
    job.unofficial_reasons.emplace_back("tests of outside servers are never official");
}

}  // namespace hpinfer::verdict

#include "verdict/score.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <set>

#include "verdict/score_candidate.hpp"
#include "verdict/score_rules.hpp"
#include "verdict/score_span.hpp"

namespace hpinfer::verdict {
namespace {

using records::Precision;

/// The test that fills one of the six places.
std::optional<Candidate> choose(const JobResult& job, const League& league, const ClassRules& rules,
                                const ScoredWorkload& workload, bool server) {
  const auto fills_place = [&](const TestSettings& settings) {
    const bool is_spread_server =
        settings.scenario == Scenario::server && settings.placement == records::Placement::spread;
    return settings.model == workload.model && league_of(settings) == league &&
           (server ? is_spread_server : settings.rates_devices());
  };
  return best_candidate(job, fills_place,
                        [&](const Candidate& test) { return objections_to(test, rules, workload); });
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

  [[nodiscard]] bool is_empty() const { return merit().back() == 0; }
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
Objections unofficial_reasons(const Six& six) {
  std::map<std::string, std::vector<std::string>> tests_by_objection;
  for (std::size_t model = 0; model < scored_models; ++model) {
    for (const auto& [test, kind] : {std::pair(&six.server.at(model), "Server with spread"),
                                     std::pair(&six.local.at(model), "Offline with local")}) {
      for (const std::string& objection : *test ? (*test)->objections : Objections{"not run"}) {
        tests_by_objection[objection].push_back(
            fmt::format("{} {}", six.rules->workloads.at(model).model, kind));
      }
    }
  }
  Objections reasons;
  for (const auto& [objection, tests] : tests_by_objection) {
    const bool all = tests.size() == 2 * scored_models;
    reasons.push_back(
        fmt::format("{}: {}", objection, all ? "all six tests" : fmt::to_string(fmt::join(tests, ", "))));
  }
  return reasons;
}

void add_rspan(JobResult& job, const Rspan& rspan) {
  if (!job.score && rspan.tflop_per_s) {
    job.score = {.precision_bits = rspan.league.first,
                 .single_node = job.node_count == 1,
                 .rgemm_tflop_per_s = gemm_rate(job, rspan.league),
                 .class_ = rspan.details.class_};
  }
  if (!job.score) return;
  job.score->rspan_tflop_per_s = rspan.tflop_per_s;
  job.score->span = rspan.details;
}

}  // namespace

void add_score(JobResult& job) {
  const Six six = choose_six(job);
  job.score = score_of(job, six);
  if (!job.score->rserve_tflop_per_s && !job.score->rlocal_tflop_per_s) job.score.reset();
  job.unofficial_reasons = objections_to_job(job);
  std::ranges::copy(unofficial_reasons(six), std::back_inserter(job.unofficial_reasons));
  job.official = job.unofficial_reasons.empty();
  if (!job.official &&
      std::ranges::any_of(job.tests, [](const TestResult& run) { return run.endpoint.has_value(); }))
    job.unofficial_reasons.emplace_back("tests of outside servers are never official");

  const std::optional<Rspan> rspan = rspan_of(job);
  if (!rspan) return;
  add_rspan(job, *rspan);
  if (!six.is_empty()) return;
  job.official = rspan->details.official;
  job.unofficial_reasons = rspan->details.unofficial_reasons;
}

}  // namespace hpinfer::verdict

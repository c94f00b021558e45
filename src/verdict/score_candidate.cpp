#include "verdict/score_candidate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "records/key_effects.hpp"

namespace hpinfer::verdict {

bool Candidate::valid() const { return std::ranges::all_of(runs, &TestResult::valid); }

std::optional<double> Candidate::mean(
    const std::function<std::optional<double>(const TestResult&)>& figure) const {
  double sum = 0;
  for (const TestResult* run : runs) {
    const std::optional<double> value = figure(*run);
    if (!value) return std::nullopt;
    sum += *value;
  }
  return sum / static_cast<double>(runs.size());
}

std::optional<double> Candidate::per_joule(const std::string& scope,
                                           const std::function<double(const TestResult&)>& amount) const {
  return mean([&](const TestResult& run) -> std::optional<double> {
    const auto total = std::ranges::find(run.energy, scope, &records::EnergyTotal::scope);
    if (total == run.energy.end() || total->energy_j <= 0) return std::nullopt;
    return amount(run) / total->energy_j;
  });
}

std::optional<double> Candidate::tflop_per_s() const {
  return valid() ? mean(&TestResult::tflop_per_s) : std::nullopt;
}

std::optional<double> Candidate::gflop_per_j(const std::string& scope) const {
  return per_joule(scope,
                   [](const TestResult& run) { return run.tflop_per_s.value_or(0) * 1e3 * run.duration_s; });
}

int bits_of(records::Precision precision) {
  using records::Precision;
  if (precision == Precision::fp16 || precision == Precision::bf16) return 16;
  return precision == Precision::fp8 || precision == Precision::int8 ? 8 : 32;
}

League league_of(const TestSettings& settings) { return {bits_of(settings.precision), settings.backend}; }

Objections objections_to(const Candidate& test, const ClassRules& rules, const ScoredWorkload& workload) {
  const TestSettings& settings = test.first().settings;
  Objections objections = records::objections_to_keys(settings);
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

Objections objections_to_job(const JobResult& job) {
  if (job.simulation.empty()) return {};
  return {"not a measurement: " + job.simulation};
}

std::optional<Candidate> best_candidate(const JobResult& job,
                                        const std::function<bool(const TestSettings&)>& fit,
                                        const std::function<Objections(const Candidate&)>& judge) {
  std::map<int, Candidate> tests;
  for (const TestResult& run : job.tests) {
    if (fit(run.settings)) tests[run.test_index].runs.push_back(&run);
  }
  const auto merit = [](const Candidate& test) {
    return std::tuple(test.valid(), test.objections.empty(), test.tflop_per_s());
  };
  std::optional<Candidate> best;
  for (auto& [index, test] : tests) {
    test.objections = judge(test);
    if (!best || merit(test) > merit(*best)) best = test;
  }
  return best;
}

}  // namespace hpinfer::verdict

// A test that may count in a score, and what all scores ask of it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "records/result.hpp"
#include "verdict/score_rules.hpp"

namespace hpinfer::verdict {

/// Why something is not official.
using Objections = std::vector<std::string>;

/// The runs of one test.
struct Candidate {
  std::vector<const TestResult*> runs;
  Objections objections;

  [[nodiscard]] const TestResult& first() const { return *runs.front(); }
  [[nodiscard]] bool valid() const;

  /// Empty unless every run has the figure.
  [[nodiscard]] std::optional<double> mean(
      const std::function<std::optional<double>(const TestResult&)>& figure) const;
  /// The mean of each run's `amount` over its energy. Empty unless every run has energy of that scope.
  [[nodiscard]] std::optional<double> per_joule(const std::string& scope,
                                                const std::function<double(const TestResult&)>& amount) const;

  /// Empty unless the test is valid.
  [[nodiscard]] std::optional<double> tflop_per_s() const;
  [[nodiscard]] std::optional<double> gflop_per_j(const std::string& scope) const;
};

int bits_of(records::Precision precision);

/// Tests that may stand in one score: a list is of one width, and a system has one backend.
using League = std::pair<int, BackendKind>;

League league_of(const TestSettings& settings);

Objections objections_to(const Candidate& test, const ClassRules& rules, const ScoredWorkload& workload);
/// Those that hold whatever its tests are.
Objections objections_to_job(const JobResult& job);

/// Of the tests that `fit`: a valid one, then an official one, then the fastest.
std::optional<Candidate> best_candidate(const JobResult& job,
                                        const std::function<bool(const TestSettings&)>& fit,
                                        const std::function<Objections(const Candidate&)>& judge);

}  // namespace hpinfer::verdict

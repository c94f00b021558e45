// A job's result, as it grows: rank 0 judges and saves it after every run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "acceptance/reference_checks.hpp"
#include "job/options.hpp"
#include "preflight/preflight.hpp"
#include "telemetry/health.hpp"

namespace hpinfer::job {

/// All of it is collective.
class ResultWriter {
 public:
  /// Reads the baseline and, to resume, the saved result.
  ResultWriter(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
               std::span<const preflight::ReadyTest> tests, const JobOptions& options);

  /// The tests that have runs left.
  [[nodiscard]] std::vector<preflight::ReadyTest> unfinished(std::vector<preflight::ReadyTest> tests) const;
  /// Filled in on rank 0.
  [[nodiscard]] const JobResult& result() const { return result_; }

  void add_note(const std::string& note);
  /// Before any load, and before NCCL starts.
  void watch_health(bool uses_nccl);
  void add(TestResult run);
  void add(ProbeResult probe);
  void save();
  /// Whether every run is valid, and acceptance, if it is on, passed.
  [[nodiscard]] bool passed() const;

 private:
  void resume();
  void read_health();
  void judge();
  /// To the files that were asked for beside the result.
  void write_new_runs();

  ranks::Team& team_;
  ranks::Hardware& hardware_;
  const JobOptions& options_;
  std::optional<AcceptSettings> accept_;
  std::optional<acceptance::Baseline> baseline_;
  JobResult result_;
  std::size_t runs_written_ = 0;
  records::Health earlier_health_;
  std::optional<telemetry::HealthWatch> health_;
};

}  // namespace hpinfer::job

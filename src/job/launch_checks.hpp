// Mistakes in how a job was started, found before any long work. Each message gives the fix.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "job/options.hpp"
#include "preflight/preflight.hpp"

namespace hpinfer::job {

/// The ranks that the launcher says it started, without asking MPI; 1 without a launcher.
int launched_ranks();

/// That of --timeout, since the deck is read only once MPI has started.
double start_timeout_s(const JobOptions& options);

// These are collective, throw AgreedError, and come before any call that depends on what they compare.
/// Refuses ranks that MPI has not joined.
void refuse_singletons(const ranks::Team& team);
/// Refuses ranks of different builds, or with different commands.
void check_same_program(ranks::Team& team, const std::string& command);
void check_same_plan(ranks::Team& team, const plan::Plan& plan);

/// Mistakes that spoil the figures or waste the allocation. They are refused, or with `force` only reported.
class LaunchChecks {
 public:
  LaunchChecks(ranks::Team& team, bool force) : team_(team), force_(force) {}

  // Both are collective, and throw AgreedError.
  void check_placement(const ranks::Hardware& hardware, std::span<const preflight::ReadyTest> tests);
  /// A `resumable` job need only have time for its next run.
  void check_time_limit(std::span<const preflight::ReadyTest> tests, bool resumable);

  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  /// `problem` is this rank's, or empty. The first rank that has one speaks for all.
  void raise(std::string problem, bool refuse);

  ranks::Team& team_;
  bool force_;
  std::vector<std::string> warnings_;
};

}  // namespace hpinfer::job

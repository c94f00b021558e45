// Mistakes in how a job was started, found before any long work. Each message gives the fix.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "preflight/preflight.hpp"

namespace hpinfer::job {

/// The ranks that the launcher says it started, without asking MPI; 1 without a launcher.
int launched_ranks();

/// Refuses ranks that MPI has not joined, or that are of different builds. Collective, and the first call.
void check_ranks_belong_together(ranks::Team& team);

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

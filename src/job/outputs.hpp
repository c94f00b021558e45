// The files that a job writes: their names, the claims on them, and their contents. For rank 0 only.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "job/claims.hpp"
#include "job/options.hpp"
#include "preflight/ready_test.hpp"
#include "results/file.hpp"

namespace hpinfer::job {

class Outputs {
 public:
  /// Names the result file if need be, and claims it and the others. Throws InputError.
  Outputs(const JobOptions& options, const plan::Plan& plan, const results::Heartbeat& heartbeat);
  /// Their names are known only after preflight. Throws InputError.
  void claim_mlperf_logs(std::span<const preflight::ReadyTest> tests, const results::Heartbeat& heartbeat);

  [[nodiscard]] const std::string& result_file() const { return result_file_; }

  void add_new_runs(const JobResult& result, const results::Heartbeat& heartbeat) {
    file_.add_new_runs(result, heartbeat);
  }
  /// Writes all of them. If one has gone to another job, the result gets a new name and the rest are dropped.
  void write(const JobResult& result, const results::Heartbeat& heartbeat);

 private:
  void claim(const std::string& path, const results::Heartbeat& heartbeat);
  void claim_unused_name(const std::string& stem);
  void yield_if_displaced();

  JobOptions options_;
  std::string result_file_;
  Claims claims_;
  std::vector<std::filesystem::path> claimed_;
  results::GrowingFile file_;
  std::size_t runs_written_ = 0;
};

}  // namespace hpinfer::job

#include "job/outputs.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <utility>

#include "inputs/environment.hpp"
#include "job/mlperf_logs.hpp"
#include "records/console.hpp"
#include "records/errors.hpp"
#include "results/json.hpp"
#include "results/junit.hpp"

namespace hpinfer::job {
namespace {

namespace fs = std::filesystem;

std::string timed_stem() {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const std::optional<std::string> job = inputs::variable("SLURM_JOB_ID");
  return fmt::format("hpinfer-{:%Y%m%dT%H%M%S}Z{}", now, job ? '-' + *job : "");
}

}  // namespace

Outputs::Outputs(const JobOptions& options, const plan::Plan& plan, const results::Heartbeat& heartbeat)
    : options_(options), result_file_(options.output) {
  const auto predicts = [](const plan::Test& test) { return test.settings.for_accuracy(); };
  if (!options.predictions.empty() && std::ranges::none_of(plan.tests, predicts))
    throw InputError("--predictions: no test makes any; add --mode accuracy");
  if (result_file_.empty()) {
    claim_unused_name(timed_stem());
  } else {
    claim(result_file_, heartbeat);
  }
  std::map<fs::path, std::string> taken{{results::target_of(result_file_), "the result file"}};
  for (const auto& [flag, path] :
       {std::pair("--junit", options.junit), {"--predictions", options.predictions}}) {
    if (path.empty()) continue;
    results::check_writable(path, true);
    const auto [first, is_new] =
        taken.try_emplace(results::target_of(path), fmt::format("the file of {}", flag));
    if (!is_new) throw InputError(fmt::format("{} {}: this is {}; name another", flag, path, first->second));
    claim(path, heartbeat);
  }
}

void Outputs::claim(const std::string& path, const results::Heartbeat& heartbeat) {
  results::check_writable(path, true);
  if (!options_.dry_run) claims_.take(path, heartbeat);
  claimed_.emplace_back(path);
  // Only now can no other job end between the look and the claim.
  results::check_writable(path, options_.overwrite || options_.resume);
}

void Outputs::claim_unused_name(const std::string& stem) {
  result_file_ = stem + ".h5";
  results::check_writable(result_file_, true);
  for (int copy = 2; !claims_.take_if_free(result_file_) || fs::exists(result_file_); ++copy)
    result_file_ = fmt::format("{}-{}.h5", stem, copy);
  claimed_.emplace_back(result_file_);
}

void Outputs::claim_mlperf_logs(std::span<const preflight::ReadyTest> tests,
                                const results::Heartbeat& heartbeat) {
  if (options_.mlperf_logs.empty()) return;
  const auto check = [&] {
    check_mlperf_logs(options_.mlperf_logs, tests, options_.overwrite || options_.resume);
  };
  check();
  if (options_.dry_run) return;
  fs::create_directories(options_.mlperf_logs);
  for (const std::string& kind : mlperf_log_kinds(tests))
    claims_.take(claimed_.emplace_back(fs::path(options_.mlperf_logs) / kind), heartbeat);
  check();
}

void Outputs::yield_if_displaced() {
  if (std::ranges::all_of(claimed_, [&](const fs::path& path) { return claims_.holds(path); })) return;
  options_.junit = options_.predictions = options_.mlperf_logs = "";
  claimed_.assign(1, result_file_);
  if (!claims_.holds(result_file_)) {
    claimed_.clear();
    claim_unused_name(fs::path(result_file_).replace_extension().string() + "-displaced");
  }
  records::say(
      fmt::format("hpinfer: warning: this job has lost its claim on a file, as it does if another takes the "
                  "name while it is "
                  "suspended. From now on it writes only {}",
                  result_file_));
}

void Outputs::write(const JobResult& result, const results::Heartbeat& heartbeat) {
  yield_if_displaced();
  file_.save(result, result_file_, heartbeat);
  if (!options_.junit.empty()) results::save_text(results::to_junit(result), options_.junit);
  const auto new_runs = std::span(result.tests).subspan(runs_written_);
  const auto predicts = [](const TestResult& run) { return run.accuracy.has_value(); };
  if (!options_.predictions.empty() && std::ranges::any_of(new_runs, predicts))
    results::save_text(results::predictions_as_json_lines(result), options_.predictions);
  for (const TestResult& run : new_runs) {
    if (!options_.mlperf_logs.empty()) write_mlperf_log(options_.mlperf_logs, run);
    heartbeat();
  }
  runs_written_ = result.tests.size();
}

}  // namespace hpinfer::job

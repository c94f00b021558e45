#include "job/result_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "acceptance/acceptance.hpp"
#include "job/mlperf_logs.hpp"
#include "job/provenance.hpp"
#include "job/resume.hpp"
#include "records/text.hpp"
#include "results/file.hpp"
#include "results/json.hpp"
#include "results/junit.hpp"
#include "results/report.hpp"
#include "verdict/repeats.hpp"
#include "verdict/score.hpp"

namespace hpinfer::job {
namespace {

JobResult read_baseline(const std::string& path) {
  JobResult baseline = results::load(path);
  if (baseline.simulation != simulation())
    throw InputError(path + ": a simulated job and a measured one cannot be each other's baseline");
  return baseline;
}

}  // namespace

ResultWriter::ResultWriter(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
                           std::span<const preflight::ReadyTest> tests, const JobOptions& options)
    : team_(team),
      hardware_(hardware),
      options_(options),
      accept_(plan.accept),
      result_(describe_job(team, hardware, plan, options)) {
  team.agree("reading earlier results", [&] {
    if (!team.leads()) return;
    for (const preflight::ReadyTest& test : tests) result_.plan.push_back(results::describe(test->settings));
    if (accept_) result_.acceptance.emplace();
    if (accept_ && !accept_->baseline.empty()) baseline_.emplace(read_baseline(accept_->baseline));
    if (options.resume && std::filesystem::exists(options.output)) resume();
    if (!options.mlperf_logs.empty())
      check_mlperf_logs(options.mlperf_logs, tests, options.overwrite || options.resume);
  });
}

void ResultWriter::resume() {
  JobResult saved = results::load(options_.output);
  check_resumable(saved, result_, options_.output);
  if (!saved.complete) saved.resumed_utc.push_back(result_.start_utc);
  earlier_health_ = saved.health.value_or(records::Health{});
  const std::vector<std::string> notes = std::move(result_.notes);
  result_ = std::move(saved);
  for (const std::string& note : notes) add_note(note);
}

std::vector<preflight::ReadyTest> ResultWriter::unfinished(std::vector<preflight::ReadyTest> tests) const {
  std::vector<int> finished = finished_runs(result_);
  ranks::broadcast(team_.world(), finished);
  for (preflight::ReadyTest& test : tests) test->finished_runs = finished.at(test->index);
  std::erase_if(
      tests, [](const preflight::ReadyTest& test) { return test->finished_runs >= test->settings.repeat; });
  return tests;
}

void ResultWriter::add_note(const std::string& note) {
  if (std::ranges::count(result_.notes, note) == 0) result_.notes.push_back(note);
}

void ResultWriter::watch_health(bool uses_nccl) {
  if (!accept_) return;
  team_.agree("reading the hardware's health", [&] {
    health_.emplace(telemetry::HealthSetup{.rank = team_.world().rank(),
                                           .pci_bus_id = hardware_.gpu() ? hardware_.gpu()->pci_bus_id : "",
                                           .accounts_for_gpu = hardware_.first_on_board(),
                                           .reads_node = team_.node().rank() == 0,
                                           .uses_nccl = uses_nccl,
                                           .libraries = library_versions(hardware_)});
  });
}

void ResultWriter::add(TestResult run) {
  if (team_.leads()) result_.tests.push_back(std::move(run));
  save();
}

void ResultWriter::add(ProbeResult probe) {
  if (team_.leads()) result_.probes.push_back(std::move(probe));
  save();
}

void ResultWriter::read_health() {
  records::Health own;
  team_.agree("reading the hardware's health", [&] { own = health_->read(); });
  records::Health& all = result_.health.emplace(earlier_health_);
  for (const records::Health& rank : ranks::gather(team_.world(), own)) {
    ranks::append(all.gpus, rank.gpus);
    ranks::append(all.ports, rank.ports);
    ranks::append(all.software, rank.software);
  }
}

void ResultWriter::judge() {
  // A finished job that is resumed keeps its time.
  if (!result_.complete) result_.end_utc = records::utc_now();
  result_.complete = std::ssize(result_.tests) + std::ssize(result_.probes) == result_.runs_planned;
  result_.repeats = verdict::summarise_repeats(result_.tests);
  record_tuning(result_, hardware_);
  verdict::add_score(result_);
  if (accept_) result_.acceptance = acceptance::judge_acceptance(result_, *accept_, baseline_);
}

void ResultWriter::write_new_runs() {
  const auto runs = std::span(result_.tests).subspan(std::exchange(runs_written_, result_.tests.size()));
  const auto predicts = [](const TestResult& run) { return run.accuracy.has_value(); };
  if (!options_.predictions.empty() && std::ranges::any_of(runs, predicts))
    results::save_text(results::predictions_as_json_lines(result_), options_.predictions);
  if (options_.mlperf_logs.empty()) return;
  for (const TestResult& run : runs) write_mlperf_log(options_.mlperf_logs, run);
}

void ResultWriter::save() {
  if (health_) read_health();
  team_.agree("saving the results", [&] {
    if (!team_.leads()) return;
    judge();
    try {
      results::save(result_, options_.output);
      if (!options_.junit.empty()) results::save_text(results::to_junit(result_), options_.junit);
      write_new_runs();
    } catch (const std::exception&) {
      // The figures are not lost with the file.
      fmt::print("{}", results::report(result_));
      throw;
    }
  });
}

bool ResultWriter::passed() const {
  const bool accepted = !result_.acceptance || result_.acceptance->verdict <= records::Verdict::warn;
  const bool valid = std::ranges::all_of(result_.tests, &TestResult::valid) &&
                     std::ranges::all_of(result_.probes, &ProbeResult::valid);
  return team_.world().all(accepted && valid);
}

}  // namespace hpinfer::job

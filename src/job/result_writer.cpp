#include "job/result_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "acceptance/acceptance.hpp"
#include "job/provenance.hpp"
#include "job/resume.hpp"
#include "preflight/input_digests.hpp"
#include "records/console.hpp"
#include "records/text.hpp"
#include "results/file.hpp"
#include "results/json.hpp"
#include "results/report.hpp"
#include "verdict/repeats.hpp"
#include "verdict/score.hpp"

namespace hpinfer::job {
namespace {

// A save that costs more than the first of these may be put off, for ten times its cost but no more than the
// second. If the run after it hangs or fails, a thread saves at the third.
constexpr double cheap_save_s = 0.05;
constexpr double longest_delay_s = 2;
constexpr double rescue_after_s = 3;

JobResult read_baseline(const std::string& path, const results::Heartbeat& heartbeat) {
  JobResult baseline = results::load(path, heartbeat);
  if (baseline.simulation != simulation())
    throw InputError(path + ": a simulated job and a measured one cannot be each other's baseline");
  return baseline;
}

/// Tests are paired with the baseline's by their settings, which hold only the names.
void note_other_contents(const JobResult& baseline, JobResult& now) {
  for (const records::InputDigest& then : baseline.input_digests) {
    for (const records::InputDigest& own : now.input_digests) {
      if (own.kind != then.kind || own.name != then.name || own.digest == then.digest) continue;
      now.notes.push_back(
          fmt::format("The baseline ran with other {} under the name {}.", own.kind, own.name));
    }
  }
}

}  // namespace

ResultWriter::ResultWriter(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
                           std::span<const preflight::ReadyTest> tests, const JobOptions& options,
                           Outputs* outputs)
    : team_(team),
      hardware_(hardware),
      outputs_(outputs),
      accept_(plan.accept),
      result_(describe_job(team, hardware, plan, options)) {
  team.agree("reading earlier results", [&] {
    if (!team.leads()) return;
    for (const preflight::ReadyTest& test : tests) result_.plan.push_back(results::describe(test->settings));
    result_.input_digests = preflight::input_digests(tests);
    if (accept_) result_.acceptance.emplace();
    if (accept_) result_.accept_terms = results::terms_of(*accept_);
    if (accept_ && !accept_->baseline.empty()) {
      JobResult baseline = read_baseline(accept_->baseline, team.heartbeat());
      note_other_contents(baseline, result_);
      baseline_.emplace(std::move(baseline));
      result_.input_digests.push_back(
          {"baseline", accept_->baseline, preflight::digest_files({accept_->baseline}, team.heartbeat())});
    }
    if (options.resume && std::filesystem::exists(outputs_->result_file())) resume();
    outputs_->claim_mlperf_logs(tests, team.heartbeat());
  });
}

ResultWriter::~ResultWriter() {
  rescuer_.reset();
  rescue(0);
}

void ResultWriter::resume() {
  JobResult saved = results::load(outputs_->result_file(), team_.heartbeat());
  check_resumable(saved, result_, outputs_->result_file());
  const bool has_runs_left =
      !saved.complete || (accept_ && acceptance::next_retest(saved, *accept_, baseline_));
  if (const auto note = changed_environment(saved, result_); note && has_runs_left) add_note(*note);
  if (has_runs_left) saved.resumed_utc.push_back(result_.start_utc);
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
  take_in([&] { result_.tests.push_back(std::move(run)); });
}

void ResultWriter::add(ProbeResult probe) {
  take_in([&] { result_.probes.push_back(std::move(probe)); });
}

void ResultWriter::skip(std::span<const preflight::ReadyTest> tests, const std::string& reason) {
  take_in([&] {
    for (const preflight::ReadyTest& test : tests) {
      result_.skipped.push_back({test->index, reason});
      result_.runs_planned -= test->settings.repeat;
    }
  });
}

std::optional<int> ResultWriter::next_retest() {
  std::optional<int> test;
  if (!accept_) return test;
  catch_up();
  team_.insist("looking for suspects", [&] {
    const std::scoped_lock lock(mutex_);
    if (team_.leads()) test = acceptance::next_retest(result_, *accept_, baseline_);
  });
  ranks::broadcast(team_.world(), test);
  return test;
}

void ResultWriter::add_retest(TestResult run) {
  take_in([&] {
    result_.end_utc = records::utc_now();
    result_.retests.push_back(std::move(run));
  });
}

void ResultWriter::add_retest(ProbeResult probe) {
  take_in([&] {
    result_.end_utc = records::utc_now();
    result_.retested_probes.push_back(std::move(probe));
  });
}

void ResultWriter::take_in(const std::function<void()>& append) {
  std::optional<double> rescue_s;
  team_.insist("saving the results", [&] {
    if (!team_.leads()) return;
    const std::scoped_lock lock(mutex_);
    append();
    record_tuning(result_, hardware_);
    unsaved_ = true;
    outputs_->add_new_runs(result_, team_.heartbeat());
    if (save_s_ < cheap_save_s ||
        collectives::awake_s_since(saved_ns_) > std::min(10 * save_s_, longest_delay_s))
      return;
    rescue_s = rescue_after_s + 1 + 3 * save_s_;
    if (!rescuer_) rescuer_.emplace(std::chrono::milliseconds(250), [this] { rescue(rescue_after_s); });
  });
  ranks::broadcast(team_.world(), rescue_s);
  behind_ = true;
  if (rescue_s) {
    team_.sentry().set_abort_delay(*rescue_s);
  } else {
    save();
  }
}

void ResultWriter::catch_up() {
  if (behind_) save();
}

void ResultWriter::read_health() {
  records::Health own;
  team_.insist("reading the hardware's health", [&] { own = health_->read(); });
  records::Health all = earlier_health_;
  for (const records::Health& rank : ranks::gather(team_.world(), own)) {
    ranks::append(all.gpus, rank.gpus);
    ranks::append(all.ports, rank.ports);
    ranks::append(all.software, rank.software);
  }
  const std::scoped_lock lock(mutex_);
  result_.health = std::move(all);
}

void ResultWriter::judge() {
  // A finished job that is resumed keeps its time.
  if (!result_.complete) result_.end_utc = records::utc_now();
  result_.complete = std::ssize(result_.tests) + std::ssize(result_.probes) == result_.runs_planned;
  result_.repeats = verdict::summarise_repeats(result_.tests);
  verdict::add_score(result_);
  if (accept_) result_.acceptance = acceptance::judge_acceptance(result_, *accept_, baseline_);
}

void ResultWriter::write(const results::Heartbeat& heartbeat) {
  const std::int64_t start_ns = collectives::awake_ns();
  judge();
  outputs_->write(result_, heartbeat);
  save_s_ = collectives::awake_s_since(start_ns);
  saved_ns_ = collectives::awake_ns();
  unsaved_ = false;
}

void ResultWriter::rescue(double waited_s) noexcept {
  const std::scoped_lock lock(mutex_);
  if (!unsaved_ || collectives::awake_s_since(saved_ns_) < waited_s) return;
  try {
    write([] {});
  } catch (const std::exception& error) {
    unsaved_ = false;
    records::say(fmt::format("hpinfer: warning: {}", error.what()));
  }
}

void ResultWriter::save() {
  if (health_) read_health();
  team_.insist("saving the results", [&] {
    if (!team_.leads()) return;
    const std::scoped_lock lock(mutex_);
    try {
      write(team_.heartbeat());
    } catch (const std::exception&) {
      unsaved_ = false;
      // The figures are not lost with the file, unless standard output is on the same disk.
      std::fputs(results::report(result_).c_str(), stdout);
      throw;
    }
  });
  behind_ = false;
  team_.sentry().set_abort_delay(0);
}

bool ResultWriter::passed() const {
  const bool accepted = !result_.acceptance || result_.acceptance->verdict <= records::Verdict::warn;
  const bool valid = std::ranges::all_of(result_.tests, &TestResult::valid) &&
                     std::ranges::all_of(result_.probes, &ProbeResult::valid);
  return team_.world().all(accepted && valid);
}

}  // namespace hpinfer::job

// A job's result, as it grows: rank 0 judges and saves it after every run, or after every few short ones.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "acceptance/reference_checks.hpp"
#include "job/options.hpp"
#include "job/outputs.hpp"
#include "preflight/preflight.hpp"
#include "telemetry/health.hpp"

namespace hpinfer::job {

/// All of it is collective.
class ResultWriter {
 public:
  /// Reads the baseline and, to resume, the saved result. `outputs` is null except on rank 0.
  ResultWriter(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
               std::span<const preflight::ReadyTest> tests, const JobOptions& options, Outputs* outputs);
  /// Saves what an error has left unsaved.
  ~ResultWriter();
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;

  /// The tests that have runs left.
  [[nodiscard]] std::vector<preflight::ReadyTest> unfinished(std::vector<preflight::ReadyTest> tests) const;
  /// Filled in on rank 0.
  [[nodiscard]] const JobResult& result() const { return result_; }

  void add_note(const std::string& note);
  /// Before any load, and before NCCL starts.
  void watch_health(bool uses_nccl);
  void add(TestResult run);
  void add(ProbeResult probe);
  void skip(std::span<const preflight::ReadyTest> tests, const std::string& reason);
  /// The place in the plan of a test that should run again, because it found a suspect.
  [[nodiscard]] std::optional<int> next_retest();
  void add_retest(TestResult run);
  void add_retest(ProbeResult probe);
  void save();
  /// Before long work, and at the end.
  void catch_up();
  /// Whether every run is valid, and acceptance, if it is on, passed.
  [[nodiscard]] bool passed() const;

 private:
  void resume();
  void take_in(const std::function<void()>& append);
  void read_health();
  // On rank 0, with the mutex held.
  void judge();
  void write(const results::Heartbeat& heartbeat);
  /// On rank 0, from any thread: writes the runs that have waited for at least this long.
  void rescue(double waited_s) noexcept;

  ranks::Team& team_;
  ranks::Hardware& hardware_;
  Outputs* outputs_;
  std::optional<AcceptSettings> accept_;
  std::optional<acceptance::Baseline> baseline_;
  JobResult result_;
  records::Health earlier_health_;
  std::optional<telemetry::HealthWatch> health_;
  bool behind_ = false;  ///< a save has been put off
  std::mutex mutex_;     ///< of the outputs, of changes to the result, and of the next three
  double save_s_ = 0;    ///< what the last save took
  std::int64_t saved_ns_ = 0;
  bool unsaved_ = false;
  std::optional<collectives::Ticker> rescuer_;
};

}  // namespace hpinfer::job

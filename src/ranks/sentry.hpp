// Ends a rank whose main thread cannot end it. It needs no MPI, so it covers MPI's start and end too.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <mutex>
#include <optional>
#include <string>

#include "collectives/mpi/clock.hpp"
#include "records/errors.hpp"

namespace hpinfer::ranks {

class Sentry {
 public:
  /// Only one rank of a job `speaks` of what all of them see.
  explicit Sentry(bool speaks) : speaks_(speaks) {}

  /// After `patience_s` without a beat, the rank says `complaint`, unless that is empty, and exits.
  void watch(std::string complaint, double patience_s);
  void beat() { beat_ns_ = collectives::awake_ns(); }
  [[nodiscard]] double silent_s() const { return collectives::awake_s_since(beat_ns_); }

  /// While this is on, a stop signal that has not ended the job in good order within seconds ends the rank.
  void enforce_stops(bool enforced) { enforces_stops_ = enforced; }

  /// The time that rank 0 needs to save finished runs of its own accord.
  void set_abort_delay(double seconds) { abort_delay_s_ = seconds; }
  /// Comes first whenever a rank ends the job. All wait equally long, so the same one still speaks first.
  void wait_for_save() const;

 private:
  void look();
  [[noreturn]] void leave(const std::string& complaint, records::ExitStatus status) const;

  bool speaks_;
  collectives::SuspensionWatch suspensions_;
  std::atomic<std::int64_t> beat_ns_ = collectives::awake_ns();
  std::atomic<bool> enforces_stops_ = true;
  std::atomic<double> abort_delay_s_ = 0;
  std::optional<std::int64_t> stop_seen_ns_;
  std::mutex mutex_;  ///< of the next two
  std::string complaint_;
  double patience_s_ = std::numeric_limits<double>::infinity();
  collectives::Ticker ticker_{std::chrono::milliseconds(250), [this] { look(); }};
};

}  // namespace hpinfer::ranks

// Ends a job that has stopped moving, and names the rank that stopped.
#pragma once

#include <cstdint>
#include <string>

#include "collectives/mpi/mailbox.hpp"
#include "ranks/sentry.hpp"

namespace hpinfer::ranks {

/// A rank that works or waits calls `beat`, and so tells the next rank in a ring that it is alive. Only a
/// rank that is stuck falls silent, so those that wait for it are not blamed. The sentry covers the case in
/// which no rank is left to notice.
class Watchdog {
 public:
  /// Collective.
  Watchdog(const collectives::Communicator& world, Sentry& sentry);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() = default;

  /// `place` is how a message names this rank: its host, device and phase.
  void set_place(std::string place);
  void set_timeout(double seconds);
  /// Cheap enough for any loop; only from the thread that calls MPI.
  void beat();
  /// Ends the job if a transfer has taken this long although no rank has fallen silent.
  void check_transfer(double waited_s);
  /// Says why, once rank 0 has had the time to save, and ends all ranks.
  [[noreturn]] void end_job(const std::string& complaint) const;
  /// Collective, and the last call.
  void finish(const collectives::Communicator& world);

 private:
  void tell_next(std::string text);
  void hear_previous();
  void announce();

  Sentry& sentry_;
  collectives::Mailbox ring_;
  int next_;
  std::string previous_place_;
  bool previous_finished_ = false;
  bool finished_ = false;
  bool told_to_stop_ = false;
  double previous_timeout_s_;
  std::int64_t heard_ns_;
  std::int64_t told_ns_ = 0;
  double timeout_s_;
  std::string place_;
};

}  // namespace hpinfer::ranks

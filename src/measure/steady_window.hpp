// The part of a closed loop that counts: after the users have filled the system, and before they drain it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "collectives/mpi/communicator.hpp"
#include "serving/ledger.hpp"

namespace hpinfer::measure {

/// It opens and closes when all ranks have voted for that. They go on serving while a vote is counted.
class SteadyWindow {
 public:
  struct Setup {
    const collectives::Communicator& world;
    const load::Demand& demand;
    int own_users;
    serving::Ledger& ledger;
    std::function<void()> on_opening;
    std::function<void()> on_closing;
  };

  explicit SteadyWindow(Setup setup) : setup_(std::move(setup)) {}

  /// Never blocks. A rank that `must_end` votes at once.
  void step(bool must_end);
  /// Collective. For when this rank has stopped serving, which may be early.
  void finish();
  /// Whether all clients had filled the system when it opened.
  [[nodiscard]] bool was_filled() const { return unfilled_.front() == 0; }

 private:
  enum class Phase : std::uint8_t { filling, opening, open, closing, closed };

  [[nodiscard]] bool may_open(std::int64_t now_ns) const;
  [[nodiscard]] bool may_close(std::int64_t now_ns) const;

  Setup setup_;
  Phase phase_ = Phase::filling;
  std::array<int, 1> unfilled_{};
  collectives::Request vote_;
};

}  // namespace hpinfer::measure

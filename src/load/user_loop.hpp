// A closed loop: each user sends a request, waits for its answer, thinks, and sends the next.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <vector>

#include "load/client_share.hpp"
#include "load/scenario.hpp"

namespace hpinfer::load {

/// One client's users. Users who start together stay together if their requests are equally long: all prompts
/// would come at once, for ever. So one starts, and the others follow evenly as its first answer proceeds.
class UserLoop {
 public:
  UserLoop(const Demand& demand, ClientShare share, int rank, std::int64_t start_ns);

  /// Empty while no user has a request to come.
  [[nodiscard]] std::optional<std::int64_t> next_due_ns() const;
  /// That request has been sent.
  void advance();

  // A request is known by the time at which it was due.
  void note_progress(std::int64_t due_ns, double share_of_answer, std::int64_t now_ns);
  /// Answered or failed.
  void note_end(std::int64_t due_ns, std::int64_t now_ns);

  /// Whether all users have started, and every request that saw fewer of them has ended.
  [[nodiscard]] bool is_filled(std::int64_t now_ns) const;
  void stop() { stopped_ = true; }
  [[nodiscard]] bool stopped() const { return stopped_; }

  std::int64_t pauses = 0;
  double pauses_s = 0;

 private:
  void think(std::int64_t from_ns);
  [[nodiscard]] bool is_early(std::int64_t due_ns) const {
    return started_ < users_ || due_ns <= last_start_ns_;
  }

  int users_;
  double think_time_s_;
  double phase_;  ///< keeps the users of different clients apart, in steps between two users
  std::int64_t start_ns_;
  Draws draws_;
  std::priority_queue<std::int64_t, std::vector<std::int64_t>, std::greater<>> due_ns_;
  int started_ = 0;
  double first_answer_share_ = 0;
  std::int64_t last_start_ns_;
  int in_flight_ = 0;
  int early_in_flight_ = 0;
  bool stopped_ = false;
};

}  // namespace hpinfer::load

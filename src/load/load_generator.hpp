// When each request is due. This is the one definition of the scenarios, for all kinds of server.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "load/arrivals.hpp"
#include "load/scenario.hpp"
#include "load/user_loop.hpp"

namespace hpinfer::load {

/// What became of one client's requests in one run.
struct RequestCounts {
  std::int64_t issued = 0;
  std::int64_t held = 0;    ///< Server: those that were due while no server had room
  std::int64_t late = 0;    ///< on any bound
  std::int64_t failed = 0;  ///< only outside servers fail a request
  bool overloaded = false;  ///< Server: the client fell so far behind that it gave up its schedule
};

struct DueSample {
  std::int64_t due_ns = 0;
  Lengths lengths;
};

/// One client's way to its servers.
class RequestSink {
 public:
  virtual ~RequestSink() = default;
  /// The samples that the next message may hold; 0 while no server has room.
  [[nodiscard]] virtual int room() const = 0;
  /// Returns how many it sent: fewer if the inputs end.
  virtual int send(std::span<const DueSample> samples, std::int64_t now_ns) = 0;
  /// Whether every request has ended.
  [[nodiscard]] virtual bool idle() const = 0;
  /// For `Demand::each_once`.
  [[nodiscard]] virtual bool has_inputs_left() = 0;
};

class LoadGenerator {
 public:
  struct Setup {
    Demand demand;  ///< for Server, `duration_s` is the end of the schedule, and `min_requests` plays no part
    double load_share = 1;  ///< this client's; with 0 it sends nothing
    int rank = 0;
    std::int64_t start_ns = 0;
    UserLoop* users = nullptr;  ///< in that scenario; the caller tells it of the answers, and stops it
  };

  /// The caller counts what is late or has failed in `counts`, and the generator counts the rest.
  LoadGenerator(const Setup& setup, RequestSink& sink, RequestCounts& counts);

  /// Sends one message, if one is due and there is room for it.
  bool issue(std::int64_t now_ns);
  void stop() { issuing_ = false; }
  [[nodiscard]] bool issuing() const { return issuing_; }
  /// Empty unless the next request waits for the clock.
  [[nodiscard]] std::optional<std::int64_t> wait_ns(std::int64_t now_ns) const;

 private:
  bool issue_arrivals(std::int64_t now_ns);
  bool issue_to_fill(std::int64_t now_ns);
  bool issue_for_users(std::int64_t now_ns);
  [[nodiscard]] std::int64_t next_arrival_ns() const;
  [[nodiscard]] bool is_hopeless(std::int64_t now_ns) const;
  [[nodiscard]] bool wants_more(std::int64_t now_ns) const;

  Setup setup_;
  RequestSink& sink_;
  RequestCounts& counts_;
  std::int64_t end_ns_;
  std::unique_ptr<Schedule> arrivals_;
  std::vector<DueSample> due_;
  std::optional<std::int64_t> first_turn_ns_;
  std::optional<std::int64_t> full_at_ns_;  ///< when an arrival last found no room
  bool issuing_;
};

}  // namespace hpinfer::load

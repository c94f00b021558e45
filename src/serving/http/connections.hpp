// The calls in flight on one thread, and the connections that they share and keep alive.
#pragma once

#include <poll.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "serving/http/call.hpp"

namespace hpinfer::serving::http {

/// A call that has started outlives its end, or else the connections.
class Connections {
 public:
  /// A call that takes longer than `timeout_s` fails.
  explicit Connections(double timeout_s);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  /// How many this process may have open, after it has asked for all that it can get.
  static int most();

  /// The next `wait` begins to send it.
  void start(Call& call);
  /// Waits until something moves, for `patience_ns` at most. The ended calls last until the next wait.
  const std::vector<Call*>& wait(std::int64_t patience_ns);
  /// Starts a call and waits for its end, while no other is in flight.
  void complete(Call& call, const std::function<void()>& heartbeat);

  /// All the time that `wait` has spent waiting.
  [[nodiscard]] std::int64_t idle_ns() const { return idle_ns_; }

 private:
  void act(int socket, int events);
  void watch(int socket, int what);
  void collect_ended();
  void end_overdue(std::int64_t now);
  void retire(Call& call);
  static int on_socket(void* easy, int socket, int what, void* self, void* /*unused*/) noexcept;
  static int on_timer(void* multi, long milliseconds, void* self) noexcept;

  double timeout_s_;
  std::vector<pollfd> watched_;
  std::vector<int> places_;  ///< in `watched_`, by socket; -1 for none
  std::vector<pollfd> ready_;
  std::optional<std::int64_t> timer_ns_;
  std::unordered_map<Call*, std::int64_t> started_ns_;
  std::vector<Call*> ended_;
  std::int64_t next_overdue_check_ns_ = 0;
  std::int64_t idle_ns_ = 0;
  std::unique_ptr<void, void (*)(void*)> multi_;  ///< last, since closing it calls back
};

}  // namespace hpinfer::serving::http

// A rank as a client of outside servers: one thread, in which nothing blocks but the wait for sockets.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "load/scenario.hpp"
#include "serving/http/connections.hpp"
#include "serving/http/counts.hpp"
#include "serving/http/traffic.hpp"
#include "serving/ledger.hpp"
#include "serving/service.hpp"

namespace hpinfer::serving::http {

class Client {
 public:
  /// The requests in flight to one server, where the user sets no limit.
  static constexpr int most_per_server = 1024;

  struct Setup {
    Traffic& traffic;
    const Access& access;
    std::span<const ServerInfo> servers;  ///< this rank's, in the order of `server_shares`
    int all_servers = 1;
    int rank = 0;
    int ranks = 1;
    int batch = 1;  ///< the samples in one HTTP request, at most
    double timeout_s = 0;
    Turn turn;  ///< accuracy
  };

  explicit Client(const Setup& setup) : setup_(setup), connections_(setup.timeout_s) {}

  /// Offline keeps `concurrency` requests in flight over the whole system, and Server no more, unless it is
  /// 0. It goes on until every request has ended. Connections stay open for the next run. If `observer` ends
  /// it, the requests in flight are left as they are, and no run may follow.
  ClientCounts run(const load::Demand& demand, int concurrency, Ledger& ledger, ServedCounts& served,
                   const Observer& observer);

 private:
  class Run;

  /// An HTTP request, and what the client knows of it.
  struct Flight {
    std::unique_ptr<Request> request;
    std::vector<Pick> picks;
    std::size_t lane = 0;
    std::int64_t number = 0;  ///< of the first of the scenario's requests in it
    std::int64_t scheduled_ns = 0;
    std::int64_t picked_ns = 0;
    std::int64_t packed_ns = 0;
    models::InputTimes input_times;
  };

  Flight& free_flight();

  Setup setup_;
  std::deque<Flight> flights_;
  std::vector<Flight*> free_;
  std::int64_t next_id_ = 0;
  std::int64_t next_sample_ = 0;
  Connections connections_;
};

}  // namespace hpinfer::serving::http

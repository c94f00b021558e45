#pragma once

#include <functional>

#include "serving/client.hpp"
#include "serving/server.hpp"

namespace hpinfer::serving {

/// How long the loop sleeps when it finds nothing to do; 0 spins.
struct Naps {
  double computing_s = 0;
  double idle_s = 0;
};

/// What a serving loop calls between its turns.
struct Observer {
  std::function<bool()> goes_on;  ///< false ends the run early
  std::int64_t gap_ns = 50'000'000;
};

/// Runs a rank's client and its server, if it has one, on this thread, until its cell has finished.
void serve(Client& client, Server* server, Exchange& exchange, const Naps& naps, const Observer& observer);

}  // namespace hpinfer::serving

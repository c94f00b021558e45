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

/// Called some twenty times a second. Returning false ends the run early.
using Observer = std::function<bool()>;

/// Runs a rank's client and its server, if it has one, on this thread, until its cell has finished.
void serve(Client& client, Server* server, Exchange& exchange, const Naps& naps, const Observer& observe);

}  // namespace hpinfer::serving

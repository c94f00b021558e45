#include "serving/service.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace hpinfer::serving {

void serve(Client& client, Server* server, Exchange& exchange, const Naps& naps, const Observer& observer) {
  std::int64_t next_observation_ns = 0;
  while (!client.done() || !exchange.clients_done() || (server != nullptr && !server->finish())) {
    bool worked = client.step();
    exchange.progress();
    if (server != nullptr) worked |= server->step();
    if (const std::int64_t now = collectives::now_ns(); now >= next_observation_ns) {
      next_observation_ns = now + observer.gap_ns;
      if (!observer.goes_on()) client.stop();
      client.check_servers_answer();
    }
    const bool computing = server != nullptr && server->computing();
    const double longest_s = computing ? naps.computing_s : naps.idle_s;
    if (worked || longest_s == 0) continue;
    const double nap_s = std::min(longest_s, client.idle_for_s().value_or(longest_s));
    if (computing) {
      server->nap(nap_s);
    } else {
      std::this_thread::sleep_for(std::chrono::duration<double>(nap_s));
    }
  }
}

void check_device_moves(std::int64_t began_awake_ns, double timeout_s) {
  if (collectives::awake_s_since(began_awake_ns) <= timeout_s) return;
  throw std::runtime_error(
      fmt::format("the device has not finished a batch in {:g} s (see --timeout)", timeout_s));
}

}  // namespace hpinfer::serving

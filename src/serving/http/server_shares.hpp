// Which rank sends to which server. A rank has one server or a server has one rank, so that a rank's
// connections do not grow with the machine.
#pragma once

#include <vector>

namespace hpinfer::serving::http {

struct ServerShare {
  int server = 0;
  double load_share = 0;  ///< of the system's requests; every server gets as many
  int slots = 0;          ///< of the system's concurrency, likewise
};

std::vector<ServerShare> server_shares(int rank, int ranks, int servers, int concurrency);

}  // namespace hpinfer::serving::http

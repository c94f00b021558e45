#include "serving/http/server_shares.hpp"

#include <algorithm>

namespace hpinfer::serving::http {
namespace {

/// What `place` gets when `count` things are dealt round `places`.
int dealt(int count, int places, int place) { return count / places + (place < count % places ? 1 : 0); }

}  // namespace

std::vector<ServerShare> server_shares(int rank, int ranks, int servers, int concurrency) {
  const int all_links = std::max(ranks, servers);
  std::vector<ServerShare> shares;
  for (int link = rank; link < all_links; link += ranks) {
    const int server = link % servers;
    const int clients = dealt(all_links, servers, server);
    shares.push_back({.server = server,
                      .load_share = 1.0 / servers / clients,
                      .slots = dealt(dealt(concurrency, servers, server), clients, link / servers)});
  }
  return shares;
}

}  // namespace hpinfer::serving::http

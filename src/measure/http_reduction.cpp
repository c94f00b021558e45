#include "measure/reduction.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "verdict/doubts.hpp"

namespace hpinfer::measure {
namespace {

using records::ServerRow;
using serving::http::ClientCounts;
using serving::http::ServerCounts;

using Tallies = std::map<std::pair<int, std::string>, records::ErrorRow>;

void add_tallies(Tallies& all, int server, const std::string& url,
                 const std::vector<records::ErrorRow>& rows) {
  for (const records::ErrorRow& row : rows) {
    const records::ErrorRow first{url, row.kind, 0, row.example};
    all.try_emplace({server, row.kind}, first).first->second.count += row.count;
  }
}

void add_servers(records::EndpointFigures& endpoint, std::span<const std::string> urls,
                 const std::vector<ClientCounts>& by_rank) {
  for (const std::string& url : urls) endpoint.servers.push_back({.url = url});
  std::vector<double> latency_sums_ms(urls.size());
  Tallies errors;
  Tallies doubts;
  for (const ClientCounts& client : by_rank) {
    for (const ServerCounts& part : client.servers) {
      ServerRow& server = endpoint.servers[part.server];
      server.requests += part.row.requests;
      server.failed += part.row.failed;
      server.late += part.row.late;
      server.wrong_ids += part.row.wrong_ids;
      server.probes += part.row.probes;
      server.residual = std::max(server.residual, part.row.residual);
      latency_sums_ms[part.server] += part.latency_sum_ms;
      if (server.requests > 0)
        server.mean_ms = latency_sums_ms[part.server] / static_cast<double>(server.requests);
      add_tallies(errors, part.server, server.url, part.errors);
      add_tallies(doubts, part.server, server.url, part.doubts);
    }
  }
  for (const auto& [key, error] : errors) endpoint.errors.push_back(error);
  for (const auto& [key, doubt] : doubts) endpoint.doubts.push_back(doubt);
}

}  // namespace

void reduce_http_counts(const ranks::Team& team, std::span<const std::string> urls, const ClientCounts& own,
                        bool checked, TestResult& test) {
  const std::vector<ClientCounts> by_rank = ranks::gather(team.world(), own);
  if (!team.leads()) return;
  records::EndpointFigures& endpoint = test.endpoint.emplace();
  add_servers(endpoint, urls, by_rank);
  ClientCounts all;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    const ClientCounts& client = by_rank[rank];
    test.ranks[rank].served = test.ranks[rank].requests;
    test.ranks[rank].client_busy = client.busy;
    endpoint.client_busy = std::max(endpoint.client_busy, client.busy);
    endpoint.failed += test.ranks[rank].failed;
    endpoint.gave_up |= client.gave_up;
    endpoint.held += client.held;
    endpoint.connections += client.connections;
    endpoint.received_bytes += client.received_bytes;
    if (client.cached_tokens)
      endpoint.cached_tokens = endpoint.cached_tokens.value_or(0) + *client.cached_tokens;
    all.replies += client.replies;
    all.timed_replies += client.timed_replies;
    all.server_sum_ms += client.server_sum_ms;
    all.flops += client.flops;
  }
  if (all.replies > 0 && all.timed_replies == all.replies)
    endpoint.server_ms = all.server_sum_ms / static_cast<double>(all.replies);
  // The few streams that seem to have a pace would not speak for the rest.
  if (2 * verdict::untimed_streams(test) > all.replies) {
    test.tokens->tpot.reset();
    test.tpot_histogram.clear();
    test.tokens->token_gap = test.tokens->longest_gap = std::nullopt;
    test.token_gap_histogram.clear();
  }
  test.residual = std::ranges::max(endpoint.servers, {}, &ServerRow::residual).residual;
  endpoint.checked = checked && test.residual;
  // Without the check, nothing shows that the servers ran the model whose operations hpinfer counts.
  if (!endpoint.checked || test.samples == 0) return;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank)
    test.ranks[rank].served_flops = by_rank[rank].flops;
  test.per_sample_flops = all.flops / static_cast<double>(test.samples);
  test.tflop_per_s = *test.per_sample_flops * test.samples_per_s * 1e-12;
}

}  // namespace hpinfer::measure

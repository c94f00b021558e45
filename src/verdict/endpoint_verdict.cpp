#include "verdict/endpoint_verdict.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "verdict/validity.hpp"

namespace hpinfer::verdict {
namespace {

using records::ServerRow;
using Texts = std::vector<std::string>;

constexpr std::size_t most_servers_named = 4;
/// Past this, requests queue for the client so long that it shapes the tail.
constexpr double busy_share = 0.8;

/// One reason for all the servers that `find` has something to say of.
template <class Find>
void add_findings(Texts& reasons, const TestResult& test, const Find& find) {
  Texts named;
  std::size_t count = 0;
  for (const ServerRow& server : test.endpoint->servers) {
    const std::string finding = find(server);
    if (!finding.empty() && ++count <= most_servers_named) named.push_back(server.url + ' ' + finding);
  }
  if (count > named.size()) named.push_back(fmt::format("so did {} more servers", count - named.size()));
  if (count > 0) reasons.push_back(fmt::to_string(fmt::join(named, "; ")));
}

std::string share_text(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::pair<const char*, std::string> endpoint_limit(const TestResult& test,
                                                   std::span<const std::string> hosts) {
  const records::EndpointFigures& endpoint = *test.endpoint;
  if (!test.stages) return {"server", "No request was answered."};
  const Stages& stages = *test.stages;
  const double client_share = 1 - stages.request_response_ms / test.latency->mean_ms;
  const std::string busy = share_text(endpoint.client_busy);
  if (endpoint.client_busy >= busy_share) {
    const int rank = std::ranges::max(test.ranks, {}, &RankRow::client_busy).rank;
    const bool writes_json = test.settings.encoding == records::Encoding::json && stages.pack_ms > 1;
    return {"client",
            fmt::format("The client is the limit: rank {} on {} is busy for {} of the time, so the servers "
                        "may do more. Start more ranks{}.",
                        rank, hosts[rank], busy,
                        writes_json ? ", or send binary tensors if the servers take them" : "")};
  }
  const Scenario scenario = test.settings.scenario;
  if (is_limited_by_its_load(test))
    return {"offered load",
            fmt::format("The offered load is the limit: it keeps the client busy for {} of the time.", busy)};
  if (endpoint.held > 0 && test.settings.concurrency) {
    return {"client",
            fmt::format("The client is the limit: {} requests waited, since only {} may be in flight. "
                        "Raise the concurrency, if the servers can take more.",
                        endpoint.held, *test.settings.concurrency)};
  }
  if (client_share > 0.5 && endpoint.held == 0) {
    return {"client", fmt::format("The client is the limit: its own stages take {} of the latency.",
                                  share_text(client_share))};
  }
  // A request that was held back waited for the servers too.
  const double waiting_ms = stages.request_response_ms + (endpoint.held > 0 ? stages.send_lag_ms : 0);
  std::string sentence = fmt::format(
      "The servers, with the network to them, are the limit: waiting for them takes {} of the latency",
      share_text(waiting_ms / test.latency->mean_ms));
  if (endpoint.server_ms)
    sentence +=
        ", and their own inference " + share_text(std::min(*endpoint.server_ms / test.latency->mean_ms, 1.0));
  sentence += fmt::format(". The client is busy for {} of the time.", busy);
  if (scenario == Scenario::offline && !endpoint.concurrency_tuned)
    sentence += fmt::format(" A concurrency above {} may get more from them.", *test.settings.concurrency);
  return {"server", sentence};
}

}  // namespace

std::string error_counts(const records::EndpointFigures& endpoint) {
  std::map<std::string, std::int64_t> counts;
  for (const records::ErrorRow& error : endpoint.errors) counts[error.kind] += error.count;
  Texts parts;
  for (const auto& [kind, count] : counts) parts.push_back(fmt::format("{} {}", count, kind));
  return fmt::to_string(fmt::join(parts, ", "));
}

Texts wrong_server_answers(const TestResult& test) {
  Texts reasons;
  add_findings(reasons, test, [](const ServerRow& server) {
    return server.wrong_ids == 0 ? ""
                                 : fmt::format("gave {} answers with the wrong request id", server.wrong_ids);
  });
  add_findings(reasons, test, [&](const ServerRow& server) {
    if (!server.residual || *server.residual <= *test.residual_limit) return std::string();
    return fmt::format("failed the output check with a residual of {:.3g} (limit {:g})", *server.residual,
                       *test.residual_limit);
  });
  return reasons;
}

Texts server_troubles(const TestResult& test) {
  const records::EndpointFigures& endpoint = *test.endpoint;
  Texts reasons;
  if (!endpoint.errors.empty()) {
    reasons.push_back(fmt::format("{} of {} requests failed ({}){}", endpoint.failed,
                                  endpoint.failed + test.requests, error_counts(endpoint),
                                  endpoint.gave_up ? ", until a client gave up" : ""));
  }
  add_findings(reasons, test, [&](const ServerRow& server) {
    // Users' bounds only count the goodput.
    if (test.users) return std::string();
    if (server.requests + server.failed == 0 && !test.settings.for_accuracy())
      return std::string("got no request");
    if (static_cast<double>(server.late) <= most_late_share * static_cast<double>(server.requests))
      return std::string();
    return fmt::format("was late on {} of its {} requests (limit 5%)", server.late, server.requests);
  });
  return reasons;
}

void name_endpoint_limit(TestResult& test, std::span<const std::string> hosts) {
  std::tie(test.limited_by, test.limit_sentence) = endpoint_limit(test, hosts);
}

}  // namespace hpinfer::verdict

#include "verdict/limit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "verdict/limit_parts.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::verdict {
namespace {

using records::TrafficRow;
using Hosts = std::span<const std::string>;
using Rows = std::vector<TrafficRow>;

constexpr double saturated_share = 0.85;
/// A part that takes less of the time than this is not named.
constexpr double telling_share = 1.0 / 3;

/// A server that is always busy while the others have time to spare.
std::optional<Limit> slow_server(const Rows& rows, Hosts hosts) {
  if (rows.size() < 2) return std::nullopt;
  const auto busy = [](const TrafficRow& row) { return row.compute_ms / row.whole_ms; };
  const TrafficRow& busiest = *std::ranges::max_element(rows, {}, busy);
  const auto others = static_cast<double>(rows.size() - 1);
  double others_busy = 0;
  double others_answer_ms = 0;
  for (const TrafficRow& row : rows) {
    if (&row == &busiest) continue;
    others_busy += busy(row) / others;
    others_answer_ms += row.compute_ms / row.answers / others;
  }
  // One that is busy because it gets more requests is not slow.
  const bool slower = (1 - slow_share) * busiest.compute_ms / busiest.answers > others_answer_ms;
  if (!slower || busy(busiest) < saturated_share || busy(busiest) - others_busy < slow_share)
    return std::nullopt;
  return Limit{
      "device",
      fmt::format("A slow rank is the limit: rank {} on {} computes for {} of the time, the rest for {}.",
                  busiest.rank, hosts[busiest.rank], percent(busy(busiest)), percent(others_busy))};
}

Limit network_limit(Rows rows, double latency_share) {
  std::erase_if(rows, [](const TrafficRow& row) { return !row.link_bytes_per_s; });
  const Times times = times_of(rows);
  if (!rows.empty() && times.exchange() >= telling_share * times.whole)
    return link_limit(times, "a batch's time");
  return {"network",
          fmt::format("The network is the limit: requests and answers spend {} of the latency on it.",
                      percent(latency_share))};
}

Limit batch_limit(const TestResult& test, Hosts hosts) {
  const Rows rows = rows_of(test, "batch");
  if (const auto slow = slow_server(rows, hosts)) return *slow;
  const std::string busy = percent(test.utilisation);
  if (test.utilisation >= saturated_share)
    return {"device", fmt::format("Compute is the limit: the devices are busy for {} of the time.", busy)};
  const Stages& stages = *test.stages;
  const double travel = stages.transfer_ms + stages.return_ms;
  const double network = test.moved_bytes > 0 ? travel : 0;
  const double host = stages.send_lag_ms + stages.ingest_ms + stages.preprocess_ms + stages.pack_ms +
                      stages.copy_in_ms + travel - network;
  const double device = stages.queue_ms + stages.compute_ms;
  const double latency = network + host + device;
  // An Offline device with time to spare was starved, however long its share of the latency.
  if (test.settings.scenario != Scenario::offline && device >= std::max(network, host)) {
    return {"device",
            fmt::format("Compute is the limit: with its queue it takes {} of the latency, though the "
                        "devices are busy for only {} of the time.",
                        percent(device, latency), busy)};
  }
  if (std::max(network, host) <= telling_share * latency) {
    return {"none",
            fmt::format("No limit shows: the devices are busy for {} of the time, and neither the network "
                        "nor the host explains the rest. A short run may just have drained unevenly.",
                        busy)};
  }
  if (network > host) return network_limit(rows, network / latency);
  return {"host",
          fmt::format("The host is the limit: it takes {} of the latency, and keeps the devices busy for "
                      "only {} of the time.",
                      percent(host, latency), busy)};
}

Limit limit_of(const TestResult& test, Hosts hosts) {
  if (!test.stages) return {"none", "No limit shows, since no request was answered."};
  const bool users_mostly_think = test.utilisation < saturated_share && test.users &&
                                  test.users->mean_think_s > test.latency->mean_ms * 1e-3;
  if (is_limited_by_its_load(test) || users_mostly_think) {
    return {"offered load",
            fmt::format("The offered load is the limit: it keeps the devices busy for {} of the time.",
                        percent(test.utilisation))};
  }
  const Rows decode = rows_of(test, "decode");
  const Rows prefill = rows_of(test, "prefill");
  const bool mostly_prefill =
      decode.empty() || (test.tokens && test.tokens->prefill_s > test.tokens->decode_s);
  if (mostly_prefill && !prefill.empty()) return step_limit(test, "prefill", hosts);
  if (!decode.empty()) return step_limit(test, "decode", hosts);
  return batch_limit(test, hosts);
}

}  // namespace

void name_limit(TestResult& test, Hosts hosts) {
  Limit limit = limit_of(test, hosts);
  test.limited_by = std::move(limit.part);
  test.limit_sentence = std::move(limit.sentence);
}

}  // namespace hpinfer::verdict

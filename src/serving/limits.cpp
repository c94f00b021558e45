#include "serving/limits.hpp"

#include <algorithm>
#include <cmath>

#include "load/scenario.hpp"

namespace hpinfer::serving {

Limits plan_limits(const Cell& cell, int batch, double batch_s, std::size_t sample_bytes) {
  // Beside the batch that runs and the one that waits, short batches need some on their way.
  constexpr double round_trip_s = 0.02;
  constexpr double longest_queue_s = 0.25;
  constexpr double most_queued_bytes = 256e6;
  constexpr double most_queued_samples = 65536;

  const double room = std::min(most_queued_bytes / static_cast<double>(sample_bytes), most_queued_samples);
  const auto batches_in = [&](double seconds) { return std::min(seconds / batch_s, room / batch); };
  const auto per_client = [&](double batches) {
    return batch * static_cast<int>(std::ceil(batches / cell.clients_per_server));
  };
  const int largest_request = load::samples_per_request(Scenario::multi_stream);
  return {.batch = batch,
          .message = std::max(batch, largest_request),
          .offline_credit = per_client(2 + std::round(std::min(batches_in(round_trip_s), 64.0))),
          .credit = std::max(per_client(4 + batches_in(longest_queue_s)), largest_request),
          .sample_bytes = sample_bytes};
}

// Where a batch takes little longer than its copy, the cores do nothing but move bytes. They do that twice as
// fast if all the requests that wait stay in the cache.
Limits plan_host_limits(const Cell& cell, int batch, double batch_s, std::size_t sample_bytes) {
  constexpr double copying_bytes_per_s = 4e9;
  constexpr double cached_bytes = 4e6;
  Limits limits = plan_limits(cell, batch, batch_s, sample_bytes);
  const double batch_bytes = batch * static_cast<double>(sample_bytes);
  if (batch_bytes < copying_bytes_per_s * batch_s) return limits;
  const double batches = std::ceil((2 + std::ceil(cached_bytes / batch_bytes)) / cell.clients_per_server);
  limits.offline_credit = static_cast<int>(std::min<double>(limits.offline_credit, batch * batches));
  return limits;
}

Limits plan_token_limits(const Cell& cell, int sequences, std::size_t sample_bytes) {
  const auto per_client = [&](int samples) {
    return (samples + cell.clients_per_server - 1) / cell.clients_per_server;
  };
  const int largest_request = load::samples_per_request(Scenario::multi_stream);
  return {.batch = 1,
          .message = largest_request,
          .offline_credit = per_client(sequences + sequences / 16),
          .credit = std::max(per_client(2 * sequences), largest_request),
          .sample_bytes = sample_bytes};
}

std::size_t exchange_bytes(const Cell& cell, const Limits& limits) {
  if (cell.ranks.size() == 1) return 0;
  return (cell.clients.size() + cell.servers.size()) * limits.ring_bytes();
}

}  // namespace hpinfer::serving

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

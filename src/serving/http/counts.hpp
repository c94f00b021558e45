// What one rank saw of its servers in one run, beside what is in its ledger.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "records/accuracy.hpp"
#include "records/endpoint.hpp"

namespace hpinfer::serving::http {

struct ServerCounts {
  int server = 0;
  records::ServerRow row;  ///< without the URL and the mean
  double latency_sum_ms = 0;
  std::vector<records::ErrorRow> errors;  ///< without the URL
  std::vector<records::ErrorRow> doubts;  ///< likewise

  void add_check(double output_error) {
    ++row.probes;
    row.residual = std::max(row.residual, std::optional(output_error));
  }
};

struct ClientCounts {
  std::vector<ServerCounts> servers;
  std::int64_t replies = 0;
  std::int64_t timed_replies = 0;  ///< those that report the server's own time
  double server_sum_ms = 0;
  std::int64_t held = 0;
  std::int64_t connections = 0;
  std::int64_t received_bytes = 0;
  std::optional<std::int64_t> cached_tokens;
  double flops = 0;
  double busy = 0;
  bool gave_up = false;
  std::vector<records::Prediction> predictions;  ///< without names and labels
};

}  // namespace hpinfer::serving::http

// Flow control: how many samples a client may have with one server. All ranks work out the same limits.
#pragma once

#include <cstddef>

#include "serving/cells.hpp"

namespace hpinfer::serving {

struct Limits {
  int batch = 1;
  int message = 1;         ///< samples that travel together
  int offline_credit = 1;  ///< enough to keep a server full, and no more, since it must drain at the end
  int credit = 1;          ///< for the other scenarios; never less than `offline_credit`
  std::size_t sample_bytes = 0;

  [[nodiscard]] int credit_in(records::Scenario scenario) const {
    return scenario == records::Scenario::offline ? offline_credit : credit;
  }
  /// Credit comes back sample by sample, but memory by the message; and a ring loses a message at its end.
  [[nodiscard]] std::size_t ring_bytes(records::Scenario scenario = records::Scenario::server) const {
    return (static_cast<std::size_t>(credit_in(scenario)) + 2 * static_cast<std::size_t>(message)) *
           sample_bytes;
  }
};

/// `batch_s` is the time that a full batch takes; 0 gives the limits that need most memory.
Limits plan_limits(const Cell& cell, int batch, double batch_s, std::size_t sample_bytes);

/// The same for servers that compute on the host.
Limits plan_host_limits(const Cell& cell, int batch, double batch_s, std::size_t sample_bytes);

/// For a language model that runs up to `sequences` at once. Requests go singly, as places fall free.
Limits plan_token_limits(const Cell& cell, int sequences, std::size_t sample_bytes);

/// What this rank's rings take at most.
std::size_t exchange_bytes(const Cell& cell, const Limits& limits);

}  // namespace hpinfer::serving

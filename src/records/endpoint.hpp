// What a test of outside servers adds. Part of the result format: see result.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "records/settings.hpp"

namespace hpinfer::records {

/// What is amiss with a reply that still counts.
enum class Doubt : std::uint8_t {
  one_piece,
  no_text,
  bunched,
  token_count,
  prompt_count,
  server_time,
  other_model,
  cacheable,
  ended_early,
  ran_over,
};
constexpr auto spellings(Doubt /*tag*/) {
  return words("one-piece", "no-text", "bunched", "token-count", "prompt-count", "server-time", "other-model",
               "cacheable", "ended-early", "ran-over");
}

/// One server, judged by its clients.
struct ServerRow {
  std::string url;
  std::int64_t requests = 0;  ///< answered
  std::int64_t failed = 0;
  std::int64_t late = 0;
  std::optional<double> mean_ms;
  std::int64_t wrong_ids = 0;
  std::int64_t probes = 0;
  std::optional<double> residual;  ///< the worst of its probes
};

/// The HTTP requests to one server that failed in one way, or raised one kind of doubt.
struct ErrorRow {
  std::string url;
  std::string kind;  ///< such as "timeout" or "http-429"
  std::int64_t count = 0;
  std::string example;  ///< what libcurl or the server said of the first
};

struct EndpointFigures {
  std::string software;  ///< what the first server calls itself
  bool checked = false;  ///< its answers were compared with the host's
  bool concurrency_tuned = false;
  std::int64_t failed = 0;       ///< requests; they count in no latency and no rate
  bool gave_up = false;          ///< a client stopped early, after nothing but failures
  std::int64_t held = 0;         ///< Server: requests that waited for one in flight to end
  std::int64_t connections = 0;  ///< opened during the run
  std::int64_t received_bytes = 0;
  std::optional<double> server_ms;            ///< the mean inference time, if every reply reported one
  std::optional<std::int64_t> cached_tokens;  ///< of the prompts, by the servers' count
  double client_busy = 0;                     ///< of the busiest rank
  std::vector<ServerRow> servers;
  std::vector<ErrorRow> errors;
  std::vector<ErrorRow> doubts;  ///< of replies that count, though something in them casts doubt on a figure
};

}  // namespace hpinfer::records

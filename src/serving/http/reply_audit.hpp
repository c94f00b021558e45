// Holds what a server reports against what was asked of it, and against the client's clock.
#pragma once

#include <cstdint>
#include <string_view>

#include "serving/http/completion.hpp"
#include "serving/http/traffic.hpp"

namespace hpinfer::serving::http {

// Each adds its doubts to `reply`, and keeps from it what cannot be true.

/// `answering` is the model's name in the reply, or empty.
void audit_model(std::string_view answering, const ServerInfo& server, Reply& reply);
void audit_server_time(double round_trip_ms, Reply& reply);
/// Also fills in the reply's tokens.
void audit_completion(const CompletionReply& completion, const Prompt& prompt, const ServerInfo& server,
                      std::int64_t sent_ns, Reply& reply);

}  // namespace hpinfer::serving::http

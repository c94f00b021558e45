// Conversations in OpenAI's form or ShareGPT's, made into the `messages` of a request.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>

namespace hpinfer::inputs {

/// Says what is wrong with a conversation. The caller knows the line.
struct BadChat : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Whether it is meant as a message, in OpenAI's form or ShareGPT's.
bool is_message(const nlohmann::json& value);

/// Compact JSON, up to the last turn of the user or a tool, since what follows is the recorded answer. Empty
/// if the user has no turn. Throws BadChat.
std::string messages_to_send(nlohmann::json turns);

}  // namespace hpinfer::inputs

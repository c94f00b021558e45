// The requests of one token by which a test of text finds out how a server wants to be asked.
#pragma once

#include "serving/http/text_asker.hpp"

namespace hpinfer::serving::http {

// Both throw an InputError that starts with the URL. A failure that may pass is left for the run to count.

/// Throws if the server refuses `prompt` as a completion, but answers a chat.
void refuse_chat_only_server(TextAsker& asker, const ServerInfo& server, const Access& access,
                             const Prompt& prompt);

/// Throws if it refuses chats in every dialect. Empty if it did not answer.
std::optional<ChatDialect> learn_chat_dialect(TextAsker& asker, ServerInfo server, const Access& access);

}  // namespace hpinfer::serving::http

#include "serving/http/first_requests.hpp"

#include <fmt/format.h>

#include <numeric>
#include <vector>

#include "records/errors.hpp"

namespace hpinfer::serving::http {
namespace {

constexpr int few_words = 8;

struct Attempt {
  std::optional<CompletionReply> reply;
  std::string refusal;  ///< if the server found fault with the request, or has no such page
};

Attempt attempt(TextAsker& asker, const ServerInfo& server, const Prompt& prompt) {
  try {
    return {.reply = asker.ask(server, prompt)};
  } catch (const Failure& failure) {
    if (!is_refusal(failure.kind)) return {};
    return {.refusal = fmt::format("{}: {}", failure.kind, failure.what())};
  }
}

Attempt attempt_words(TextAsker& asker, const ServerInfo& server, int words) {
  std::vector<std::int32_t> choices(words);
  // The two prompts start differently, since some servers leave what they had cached out of their count.
  std::iota(choices.begin(), choices.end(), words);
  return attempt(asker, server, {.tokens = choices});
}

/// Leaves `server` with the first dialect that it does not refuse.
Attempt attempt_dialects(TextAsker& asker, ServerInfo& server) {
  Attempt tried;
  for (const ChatDialect dialect :
       {ChatDialect{}, {.takes_ignore_eos = false}, {.takes_ignore_eos = false, .takes_max_tokens = false}}) {
    server.chat = dialect;
    tried = attempt_words(asker, server, few_words);
    if (tried.refusal.empty()) break;
  }
  return tried;
}

}  // namespace

void refuse_chat_only_server(TextAsker& asker, const ServerInfo& server, const Access& access,
                             const Prompt& prompt) {
  const std::string refusal = attempt(asker, server, prompt).refusal;
  ServerInfo chatting = server.for_chats();
  if (refusal.empty() || !attempt_dialects(asker, chatting).reply) return;
  throw InputError(
      fmt::format("{}: it answers chats, but not these completions; use --protocol openai-chat. {}",
                  server.request_url, access.quote(refusal)));
}

std::optional<ChatDialect> learn_chat_dialect(TextAsker& asker, ServerInfo server, const Access& access) {
  const Attempt shorter = attempt_dialects(asker, server);
  if (!shorter.refusal.empty()) {
    throw InputError(fmt::format("{}: it refuses a chat; if it serves completions, use --protocol openai. {}",
                                 server.request_url, access.quote(shorter.refusal)));
  }
  if (!shorter.reply) return std::nullopt;
  ChatDialect dialect = *server.chat;
  if (!shorter.reply->input_tokens) return dialect;
  // A small context may have no room for the first of these.
  for (const int further_words : {32, 8}) {
    const Attempt longer = attempt_words(asker, server, few_words + further_words);
    if (!longer.reply || longer.reply->input_tokens <= shorter.reply->input_tokens) continue;
    const int further_tokens = *longer.reply->input_tokens - *shorter.reply->input_tokens;
    dialect.tokens_per_word = 1.0 * further_tokens / further_words;
    dialect.template_tokens = *shorter.reply->input_tokens - few_words * dialect.tokens_per_word;
    break;
  }
  return dialect;
}

}  // namespace hpinfer::serving::http

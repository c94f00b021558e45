#include "serving/http/reply_audit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "records/text.hpp"

namespace hpinfer::serving::http {
namespace {

using records::Doubt;

int audit_prompt(const CompletionReply& completion, const Prompt& prompt, Reply& reply) {
  const int sent = static_cast<int>(prompt.tokens.size());
  const int counted = completion.input_tokens.value_or(sent);
  // A server may put a token in front. Text has no more tokens than bytes, but for a few special ones.
  const int most = prompt.text.empty() ? sent + 1 : static_cast<int>(prompt.text.size()) + 8;
  if (counted < sent || counted > most) {
    reply.doubts.push_back({Doubt::prompt_count, prompt.text.empty() ? fmt::format("{} for {}", counted, sent)
                                                                     : fmt::format("{} for {} bytes", counted,
                                                                                   prompt.text.size())});
  } else if (completion.input_tokens && completion.cached_tokens > counted) {
    reply.doubts.push_back(
        {Doubt::prompt_count, fmt::format("{} cached of {}", *completion.cached_tokens, counted)});
  }
  if (completion.cached_tokens) reply.cached_tokens = std::min(*completion.cached_tokens, most);
  if (counted <= most) return counted;
  return prompt.text.empty() ? sent : most;
}

/// Only the server knows its template and its tokenizer, so its count stands.
int audit_chat_prompt(const CompletionReply& completion, const Prompt& prompt, Reply& reply) {
  const bool is_seeded = prompt.text.empty() && prompt.messages.empty();
  const int wanted = is_seeded ? static_cast<int>(prompt.tokens.size()) : 0;
  const int counted = completion.input_tokens.value_or(wanted);
  if (!completion.input_tokens) {
    reply.doubts.push_back({Doubt::prompt_count, "no prompt_tokens"});
  } else if (is_seeded && std::abs(counted - wanted) > std::max(4, wanted / 20)) {
    reply.doubts.push_back({Doubt::prompt_count, fmt::format("{} for {}", counted, wanted)});
  }
  if (completion.cached_tokens) reply.cached_tokens = std::min(*completion.cached_tokens, counted);
  return counted;
}

void audit_pace(const CompletionReply& completion, std::int64_t sent_ns, TokenTimes& tokens, Reply& reply) {
  // Faster than this, and after a far longer wait, tokens are being let go and not being made.
  constexpr std::int64_t fastest_token_ns = 500'000;
  const StreamTimes& times = completion.times;
  const int count = completion.output_tokens;
  const int later = count - times.first_piece_tokens;
  const std::int64_t whole_ns = times.last_token_ns - sent_ns;
  const std::int64_t later_ns = times.last_token_ns - times.first_token_ns;
  const auto doubt = [&](Doubt kind) {
    reply.doubts.push_back(
        {kind,
         fmt::format("{} tokens in {} events with {} bytes of text, over {:.3f} ms after {:.3f}", count,
                     times.text_events, completion.text_bytes, to_ms(later_ns), to_ms(whole_ns - later_ns))});
  };
  const bool too_little_text =
      times.token_events < count &&
      static_cast<std::int64_t>(completion.text_bytes) + times.token_events - times.text_events < count;
  if (times.text_events > count || (times.text_events > 0 && too_little_text)) doubt(Doubt::token_count);
  if (count < 2) return;
  tokens.tpot_is_measured = later > 0 && (later_ns >= later * fastest_token_ns || 10 * later_ns >= whole_ns);
  tokens.tpot_ns = tokens.tpot_is_measured ? later_ns / later : whole_ns / (count - 1);
  if (!tokens.tpot_is_measured) {
    doubt(times.text_events == 0 ? Doubt::no_text : Doubt::one_piece);
  } else if (times.token_events <= count / 2 || times.first_piece_tokens > std::max(3, count / 10)) {
    doubt(Doubt::bunched);
  }
}

}  // namespace

void audit_model(std::string_view answering, const ServerInfo& server, Reply& reply) {
  if (answering.empty() || answering == server.model) return;
  if (records::folded(records::last_part(answering)) != records::folded(records::last_part(server.model)))
    reply.doubts.push_back({Doubt::other_model, fmt::format("{:.100} for {:.100}", answering, server.model)});
}

void audit_server_time(double round_trip_ms, Reply& reply) {
  // Servers round their times, and their clocks run at other speeds.
  if (!reply.server_ms || (*reply.server_ms >= 0 && *reply.server_ms <= 1.01 * round_trip_ms + 1)) return;
  reply.doubts.push_back(
      {Doubt::server_time, fmt::format("{:g} ms of {:.3f}", *reply.server_ms, round_trip_ms)});
  reply.server_ms.reset();
}

void audit_completion(const CompletionReply& completion, const Prompt& prompt, const ServerInfo& server,
                      std::int64_t sent_ns, Reply& reply) {
  const int input_tokens =
      server.chat ? audit_chat_prompt(completion, prompt, reply) : audit_prompt(completion, prompt, reply);
  TokenTimes tokens{input_tokens, completion.output_tokens};
  audit_pace(completion, sent_ns, tokens, reply);
  reply.tokens = tokens;
  reply.first_token_ns = completion.times.first_token_ns;
}

}  // namespace hpinfer::serving::http

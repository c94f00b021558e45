#include "serving/http/completion.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "serving/http/failure.hpp"
#include "serving/http/json_reply.hpp"
#include "serving/http/json_text.hpp"

namespace hpinfer::serving::http {
namespace {

std::optional<int> tokens_in(const Json& usage, std::string_view name) {
  const auto count = count_of(member(usage, name));
  return count && *count <= std::numeric_limits<int>::max() ? std::optional<int>(count) : std::nullopt;
}

/// In the form of OpenAI's completions, or that of its chats, which llama.cpp uses for both.
std::optional<double> first_logprob(const Json& choice) {
  const Json& logprobs = member(choice, "logprobs");
  const auto listed = number_of(first_of(member(logprobs, "token_logprobs")));
  return listed ? listed : number_of(member(first_of(member(logprobs, "content")), "logprob"));
}

/// OpenAI counts reasoning among the completion's tokens, and some servers beside them.
std::optional<int> output_tokens_in(const Json& usage) {
  const auto completion = tokens_in(usage, "completion_tokens");
  const auto reasoning = tokens_in(member(usage, "completion_tokens_details"), "reasoning_tokens");
  if (!completion || !reasoning) return completion;
  const std::int64_t both = std::int64_t{*completion} + *reasoning;
  const bool is_apart = *reasoning > *completion || count_of(member(usage, "total_tokens")) ==
                                                        both + tokens_in(usage, "prompt_tokens").value_or(0);
  return is_apart && std::in_range<int>(both) ? static_cast<int>(both) : *completion;
}

/// What a chat's event brings beside its answer. Servers name reasoning in one of two ways, or in both.
std::size_t other_text_bytes(const Json& delta) {
  std::size_t bytes = std::max(text_of(member(delta, "reasoning_content")).size(),
                               text_of(member(delta, "reasoning")).size());
  for (const Json& call : items_of(member(delta, "tool_calls"))) {
    const Json& function = member(call, "function");
    bytes += text_of(member(function, "name")).size() + text_of(member(function, "arguments")).size();
  }
  return bytes + text_of(member(delta, "refusal")).size();
}

/// Only from an event that has nothing but one kind of reasoning.
void learn_reasoning(EventPattern& pattern, std::string_view event, const Json& delta) {
  const std::string_view older = text_of(member(delta, "reasoning_content"));
  const std::string_view newer = text_of(member(delta, "reasoning"));
  if (older.empty() == newer.empty() || other_text_bytes(delta) != older.size() + newer.size()) return;
  pattern.learn(event, older.empty() ? "reasoning" : "reasoning_content", older.empty() ? newer : older);
}

/// Each is one token in the common vocabularies, and all are equally long for those that split them.
constexpr std::string_view plain_words =
    " time year work life hand part case week home room area fact book word side kind"
    " head hour game line city name team idea body back face door girl food land tree"
    " road rock fire wind rain snow star moon ship fish bird song wall king town farm"
    " hill lake gold wood milk ball park rule plan note list page form mind show view";
constexpr std::size_t word_bytes = 5;

void append_messages(const ChatDialect& dialect, const Prompt& prompt, std::string& body) {
  if (!prompt.messages.empty()) {
    body += prompt.messages;
    return;
  }
  body += R"([{"role":"user","content":)";
  if (prompt.text.empty()) {
    body += R"("Words:)";
    for (int word = 0, words = words_for(dialect, static_cast<int>(prompt.tokens.size())); word < words;
         ++word) {
      const std::size_t choice =
          prompt.tokens[word % prompt.tokens.size()] % (plain_words.size() / word_bytes);
      body += plain_words.substr(choice * word_bytes, word_bytes);
    }
    // For servers that cannot be kept from ending an answer.
    body += R"(. Write a very long story.")";
  } else {
    body += json_string(prompt.text);
  }
  body += "}]";
}

bool takes_cache_salt(const ServerInfo& server) {
  return server.software == "vllm" || server.software == "sglang";
}

}  // namespace

int words_for(const ChatDialect& dialect, int tokens) {
  return std::max(static_cast<int>(std::lround((tokens - dialect.template_tokens) / dialect.tokens_per_word)),
                  1);
}

bool can_bypass_cache(const ServerInfo& server) {
  return takes_cache_salt(server) || server.software == "llamacpp";
}

void write_completion(const ServerInfo& server, const Prompt& prompt, std::uint64_t salt, std::string& body) {
  body.clear();
  const auto out = std::back_inserter(body);
  const ChatDialect dialect = server.chat.value_or(ChatDialect{});
  fmt::format_to(out, R"({{"model":{},"{}":)", json_string(server.model),
                 server.chat ? "messages" : "prompt");
  if (server.chat) {
    append_messages(dialect, prompt, body);
  } else if (prompt.text.empty()) {
    fmt::format_to(out, "[{}]", fmt::join(prompt.tokens, ","));
  } else {
    body += json_string(prompt.text);
  }
  fmt::format_to(out, R"(,"{}":{},"temperature":0,"stream":true,"stream_options":{{"include_usage":true}})",
                 dialect.takes_max_tokens ? "max_tokens" : "max_completion_tokens", prompt.output_tokens);
  if (prompt.exact_length && dialect.takes_ignore_eos) body += R"(,"ignore_eos":true)";
  if (prompt.forced) fmt::format_to(out, R"(,"logprobs":1,"logit_bias":{{"{}":100}})", *prompt.forced);
  // Other servers refuse what they do not know.
  if (server.software == "llamacpp") body += R"(,"cache_prompt":false)";
  if (takes_cache_salt(server)) fmt::format_to(out, R"(,"cache_salt":"{:016x}")", salt);
  body += '}';
}

void CompletionReader::feed(std::string_view bytes, std::int64_t now_ns) {
  events_.feed(bytes, [&](std::string_view type, std::string_view data) { read_event(type, data, now_ns); });
}

void CompletionReader::add_text(std::string_view answer, std::size_t other_bytes, std::int64_t now_ns) {
  arrivals_.add(answer.size() + other_bytes, now_ns);
  reply_.text_bytes += answer.size() + other_bytes;
  reply_.text += answer;
}

void CompletionReader::read_event(std::string_view type, std::string_view data, std::int64_t now_ns) {
  has_event_ = true;
  if (type == "error") throw Failure("error-after-200", std::string(data));
  has_end_ |= data == "[DONE]";
  if (data == "[DONE]" || data.empty() || type == "ping") return;
  if (const auto text = answer_events_.match(data)) {
    add_text(*text, 0, now_ns);
    return;
  }
  if (const auto text = reasoning_events_.match(data)) {
    add_text("", text->size(), now_ns);
    return;
  }
  const Json event = parse_reply(data);
  if (const Json& choice = first_of(member(event, "choices")); choice.is_object()) {
    if (!std::exchange(has_choice_, true)) reply_.model = text_of(member(event, "model"));
    const Json& delta = member(choice, "delta");
    const std::string_view name = delta.is_object() ? "content" : "text";
    const std::string_view text = text_of(member(delta.is_object() ? delta : choice, name));
    const std::size_t other_bytes = other_text_bytes(delta);
    add_text(text, other_bytes, now_ns);
    // An event with a count of tokens must be read, in case another count came between.
    if (member(event, "usage").is_null()) {
      if (!text.empty() && other_bytes == 0) answer_events_.learn(data, name, text);
      if (text.empty()) learn_reasoning(reasoning_events_, data, delta);
    }
    if (!reply_.first_logprob) reply_.first_logprob = first_logprob(choice);
    const std::string_view reason = text_of(member(choice, "finish_reason"));
    if (reason == "error" || reason == "abort") throw Failure("error-after-200", std::string(data));
    has_end_ |= !reason.empty();
  }
  // vLLM sends the usage in an event of its own, and llama.cpp with the last choice.
  const Json& usage = member(event, "usage");
  if (const auto tokens = output_tokens_in(usage)) {
    has_usage_ = true;
    reply_.output_tokens = *tokens;
    reply_.input_tokens = tokens_in(usage, "prompt_tokens");
    reply_.cached_tokens = tokens_in(member(usage, "prompt_tokens_details"), "cached_tokens");
  }
  const auto prompt_ms = number_of(member(member(event, "timings"), "prompt_ms"));
  const auto predicted_ms = number_of(member(member(event, "timings"), "predicted_ms"));
  if (prompt_ms && predicted_ms) reply_.server_ms = *prompt_ms + *predicted_ms;
}

CompletionReply CompletionReader::finish(std::string_view start, std::int64_t now_ns) {
  events_.finish([&](std::string_view type, std::string_view data) { read_event(type, data, now_ns); });
  if (!has_event_) {
    // An error that came with the status 200 is thrown as such.
    if (parse_json(start).is_object()) parse_reply(start);
    throw malformed("not a stream of events: " + std::string(start));
  }
  if (!has_end_) throw Failure("truncated", "the stream ended without a finish_reason or [DONE]");
  if (!has_choice_) throw malformed("the stream had no choices: " + std::string(start));
  if (!has_usage_)
    throw Failure("no-usage", "the stream had no usage.completion_tokens, so its tokens cannot be counted");
  reply_.times = arrivals_.times(reply_.output_tokens);
  return std::move(reply_);
}

}  // namespace hpinfer::serving::http

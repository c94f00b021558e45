#include "serving/http/completion.hpp"

#include <fmt/ranges.h>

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

bool takes_cache_salt(const ServerInfo& server) {
  return server.software == "vllm" || server.software == "sglang";
}

}  // namespace

bool can_bypass_cache(const ServerInfo& server) {
  return takes_cache_salt(server) || server.software == "llamacpp";
}

void write_completion(const ServerInfo& server, const Prompt& prompt, std::uint64_t salt, std::string& body) {
  body.clear();
  const auto out = std::back_inserter(body);
  fmt::format_to(out, R"({{"model":{},"prompt":)", json_string(server.model));
  if (prompt.text.empty()) {
    fmt::format_to(out, "[{}]", fmt::join(prompt.tokens, ","));
  } else {
    body += json_string(prompt.text);
  }
  fmt::format_to(
      out, R"(,"max_tokens":{},"temperature":0,"stream":true,"stream_options":{{"include_usage":true}})",
      prompt.output_tokens);
  if (prompt.exact_length) body += R"(,"ignore_eos":true)";
  if (prompt.forced) fmt::format_to(out, R"(,"logprobs":1,"logit_bias":{{"{}":100}})", *prompt.forced);
  // Other servers refuse what they do not know.
  if (server.software == "llamacpp") body += R"(,"cache_prompt":false)";
  if (takes_cache_salt(server)) fmt::format_to(out, R"(,"cache_salt":"{:016x}")", salt);
  body += '}';
}

void CompletionReader::feed(std::string_view bytes, std::int64_t now_ns) {
  events_.feed(bytes, [&](std::string_view type, std::string_view data) { read_event(type, data, now_ns); });
}

void CompletionReader::read_event(std::string_view type, std::string_view data, std::int64_t now_ns) {
  has_event_ = true;
  if (type == "error") throw Failure("error-after-200", std::string(data));
  has_end_ |= data == "[DONE]";
  if (data == "[DONE]" || data.empty() || type == "ping") return;
  const Json event = parse_reply(data);
  if (const Json& choice = first_of(member(event, "choices")); choice.is_object()) {
    if (!std::exchange(has_choice_, true)) reply_.model = text_of(member(event, "model"));
    const std::string_view text = text_of(member(choice, "text"));
    arrivals_.add(text.size(), now_ns);
    reply_.text += text;
    if (!reply_.first_logprob) reply_.first_logprob = first_logprob(choice);
    const std::string_view reason = text_of(member(choice, "finish_reason"));
    if (reason == "error" || reason == "abort") throw Failure("error-after-200", std::string(data));
    has_end_ |= !reason.empty();
  }
  // vLLM sends the usage in an event of its own, and llama.cpp with the last choice.
  const Json& usage = member(event, "usage");
  if (const auto tokens = tokens_in(usage, "completion_tokens")) {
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

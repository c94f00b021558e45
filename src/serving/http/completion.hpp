// OpenAI-style streaming completions, of a prompt or of a chat.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "serving/http/discovery.hpp"
#include "serving/http/event_pattern.hpp"
#include "serving/http/event_stream.hpp"
#include "serving/http/token_arrivals.hpp"

namespace hpinfer::serving::http {

struct Prompt {
  std::span<const std::int32_t> tokens;  ///< a chat takes no ids, and gets words that come to as many tokens
  std::string_view text;                 ///< sent if there is any
  std::string_view messages;             ///< likewise, in a chat; as JSON
  int output_tokens = 1;
  bool exact_length = true;      ///< no token ends the answer early
  bool length_was_given = true;  ///< by the user or the workload, so that a shorter answer is a failure
  /// Makes the server choose this token, and report its log-probability.
  std::optional<std::int32_t> forced;
};

/// The words that stand for a prompt's token ids in a chat.
int words_for(const ChatDialect& dialect, int tokens);

/// Whether `write_completion` knows how to keep it from its prompt cache.
bool can_bypass_cache(const ServerInfo& server);

/// `salt` keeps a server that has seen the prompt from using its cache.
void write_completion(const ServerInfo& server, const Prompt& prompt, std::uint64_t salt, std::string& body);

/// All but the times is the server's own account.
struct CompletionReply {
  StreamTimes times;
  std::string model;
  std::optional<int> input_tokens;
  int output_tokens = 0;
  std::optional<int> cached_tokens;
  std::optional<double> server_ms;
  std::string text;
  std::size_t text_bytes = 0;  ///< with the reasoning and the calls of tools, which `text` leaves out
  std::optional<double> first_logprob;
};

/// Reads one reply. Both calls throw a Failure.
class CompletionReader {
 public:
  void feed(std::string_view bytes, std::int64_t now_ns);
  /// `start` is how the reply began, which tells what is wrong with one that is no stream.
  CompletionReply finish(std::string_view start, std::int64_t now_ns);
  [[nodiscard]] int text_events() const { return arrivals_.text_events(); }

 private:
  void read_event(std::string_view type, std::string_view data, std::int64_t now_ns);

  void add_text(std::string_view answer, std::size_t other_bytes, std::int64_t now_ns);

  EventStream events_;
  EventPattern answer_events_;
  EventPattern reasoning_events_;
  TokenArrivals arrivals_;
  CompletionReply reply_;
  bool has_event_ = false;
  bool has_choice_ = false;
  bool has_usage_ = false;
  bool has_end_ = false;
};

}  // namespace hpinfer::serving::http

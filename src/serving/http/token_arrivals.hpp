// When a stream's tokens came. An event may hold no token, one or many, and a read may hold many events.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hpinfer::serving::http {

struct StreamTimes {
  std::int64_t first_token_ns = 0;  ///< without any text, that of the last event
  std::int64_t last_token_ns = 0;
  int first_piece_tokens = 0;  ///< those that came with the first
  int text_events = 0;
  int token_events = 0;  ///< from the first that has text; a special token has none
};

class TokenArrivals {
 public:
  /// An event with a choice.
  void add(std::size_t text_bytes, std::int64_t now_ns);
  /// `tokens` is the server's count.
  [[nodiscard]] StreamTimes times(int tokens) const;
  [[nodiscard]] int text_events() const { return text_events_; }

 private:
  struct Tally {
    int events = 0;
    std::size_t bytes = 0;
  };

  Tally all_;
  Tally first_piece_;
  int text_events_ = 0;
  std::int64_t first_text_ns_ = 0;
  std::int64_t last_text_ns_ = 0;
  std::int64_t last_event_ns_ = 0;
};

}  // namespace hpinfer::serving::http

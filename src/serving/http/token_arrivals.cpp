#include "serving/http/token_arrivals.hpp"

#include <algorithm>

namespace hpinfer::serving::http {

void TokenArrivals::add(std::size_t text_bytes, std::int64_t now_ns) {
  constexpr std::int64_t piece_ns = 100'000;
  last_event_ns_ = now_ns;
  if (text_bytes > 0) {
    if (text_events_++ == 0) first_text_ns_ = now_ns;
    last_text_ns_ = now_ns;
  }
  if (text_events_ == 0) return;
  all_ = {all_.events + 1, all_.bytes + text_bytes};
  if (now_ns - first_text_ns_ < piece_ns) first_piece_ = all_;
}

StreamTimes TokenArrivals::times(int tokens) const {
  if (text_events_ == 0) return {last_event_ns_, last_event_ns_, tokens};
  int first_piece_tokens = first_piece_.events;
  // Where events hold several tokens each, the text tells how they were shared out.
  if (all_.events <= tokens / 2) {
    const double share = static_cast<double>(first_piece_.bytes) / static_cast<double>(all_.bytes);
    first_piece_tokens = std::max(first_piece_tokens, static_cast<int>(share * tokens));
  }
  const std::int64_t last_ns = text_events_ >= tokens ? last_text_ns_ : last_event_ns_;
  const bool more_came = last_ns - first_text_ns_ > 0 && first_piece_.events < all_.events;
  return {first_text_ns_, last_ns, more_came ? std::min(first_piece_tokens, std::max(tokens - 1, 1)) : tokens,
          text_events_, all_.events};
}

}  // namespace hpinfer::serving::http

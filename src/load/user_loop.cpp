#include "load/user_loop.hpp"

#include <algorithm>

namespace hpinfer::load {

UserLoop::UserLoop(const Demand& demand, ClientShare share, int rank, std::int64_t start_ns)
    : users_(share.of_users(demand.users)),
      think_time_s_(demand.think_time_s),
      phase_(share.begin),
      start_ns_(start_ns),
      draws_(demand.seed, demand.run, rank),
      last_start_ns_(start_ns) {
  if (users_ == 0) return;
  due_ns_.push(start_ns);
  started_ = 1;
}

std::optional<std::int64_t> UserLoop::next_due_ns() const {
  return due_ns_.empty() ? std::nullopt : std::optional(due_ns_.top());
}

void UserLoop::advance() {
  ++in_flight_;
  early_in_flight_ += is_early(due_ns_.top()) ? 1 : 0;
  due_ns_.pop();
}

void UserLoop::think(std::int64_t from_ns) {
  const double pause_s = think_time_s_ > 0 ? think_time_s_ * draws_.exponential() : 0;
  ++pauses;
  pauses_s += pause_s;
  // Only the first request is due at the very start.
  due_ns_.push(std::max(from_ns + static_cast<std::int64_t>(pause_s * 1e9), start_ns_ + 1));
}

void UserLoop::note_progress(std::int64_t due_ns, double share_of_answer, std::int64_t now_ns) {
  if (due_ns != start_ns_ || share_of_answer <= first_answer_share_) return;
  // An answer that comes in large pieces, or in one, passes many users' places at once.
  const auto elapsed_ns = static_cast<double>(now_ns - start_ns_);
  for (; started_ < users_ && started_ + phase_ <= share_of_answer * users_; ++started_) {
    const double share_ahead = (started_ + phase_) / users_ - first_answer_share_;
    const std::int64_t begin_ns = now_ns + static_cast<std::int64_t>(share_ahead * elapsed_ns);
    last_start_ns_ = std::max(last_start_ns_, begin_ns);
    think(begin_ns);
  }
  first_answer_share_ = share_of_answer;
}

void UserLoop::note_end(std::int64_t due_ns, std::int64_t now_ns) {
  --in_flight_;
  early_in_flight_ -= is_early(due_ns) ? 1 : 0;
  if (due_ns != start_ns_) {
    think(now_ns);
    return;
  }
  note_progress(due_ns, 1, now_ns);
  // The first users of all clients began together, so each takes its own place only now.
  const std::int64_t resume_ns =
      now_ns + static_cast<std::int64_t>(phase_ / users_ * static_cast<double>(now_ns - start_ns_));
  last_start_ns_ = std::max(last_start_ns_, resume_ns);
  early_in_flight_ = in_flight_;
  think(resume_ns);
}

bool UserLoop::is_filled(std::int64_t now_ns) const {
  if (users_ == 0) return true;
  // Users who think start as if none were waiting, and the queue takes about one pause to form.
  const bool has_settled = static_cast<double>(now_ns - last_start_ns_) > think_time_s_ * 1e9;
  const bool has_early_ones = early_in_flight_ > 0 || (!due_ns_.empty() && is_early(due_ns_.top()));
  return started_ == users_ && has_settled && !has_early_ones;
}

}  // namespace hpinfer::load

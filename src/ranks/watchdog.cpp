#include "ranks/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ranks/stop_signal.hpp"
#include "records/console.hpp"
#include "records/errors.hpp"
#include "records/settings.hpp"
#include "records/wire.hpp"

namespace hpinfer::ranks {
namespace {

using collectives::awake_ns;
using collectives::awake_s_since;

struct Pulse {
  std::string place;  ///< empty: the rank has finished
  double timeout_s = 0;
  bool stop = false;  ///< a signal that reached one rank goes round to all
};

double pulse_gap_s(double timeout_s) { return std::min(timeout_s / 4, 5.0); }

std::string silence_of(const std::string& place, double timeout_s) {
  return fmt::format("{}: no progress for {:g} s (see --timeout)", place, timeout_s);
}

}  // namespace

Watchdog::Watchdog(const collectives::Communicator& world, Sentry& sentry)
    : sentry_(sentry),
      ring_(world),
      next_((world.rank() + 1) % world.size()),
      previous_place_(
          fmt::format("rank {}, while starting", (world.rank() + world.size() - 1) % world.size())),
      previous_timeout_s_(TestSettings{}.timeout_s),
      heard_ns_(awake_ns()),
      timeout_s_(previous_timeout_s_),
      place_(fmt::format("rank {}, while starting", world.rank())) {}

void Watchdog::set_place(std::string place) {
  place_ = std::move(place);
  announce();
}

void Watchdog::set_timeout(double seconds) {
  timeout_s_ = seconds;
  announce();
}

void Watchdog::announce() {
  // The next rank gets the first turn to say it.
  sentry_.watch(silence_of(place_, timeout_s_), timeout_s_ + 2 * pulse_gap_s(timeout_s_) + 2);
  tell_next(place_);
}

void Watchdog::end_job(const std::string& complaint) const {
  sentry_.watch("", 60);
  sentry_.wait_for_save();
  records::say("hpinfer: " + complaint);
  collectives::abort_job(records::exit_broken);
}

void Watchdog::tell_next(std::string text) {
  told_to_stop_ = stop_requested();
  ring_.send(next_, records::encode(Pulse{std::move(text), timeout_s_, told_to_stop_}));
  told_ns_ = awake_ns();
}

void Watchdog::hear_previous() {
  while (const auto letter = ring_.receive()) {
    auto pulse = records::decode<Pulse>(letter->bytes);
    previous_finished_ = pulse.place.empty();
    previous_place_ = std::move(pulse.place);
    previous_timeout_s_ = pulse.timeout_s;
    if (pulse.stop) request_stop();
    heard_ns_ = awake_ns();
  }
}

void Watchdog::beat() {
  if (sentry_.silent_s() < 0.01) return;
  sentry_.beat();
  const bool due = awake_s_since(told_ns_) > pulse_gap_s(timeout_s_) || told_to_stop_ != stop_requested();
  if (due && !finished_) tell_next(place_);
  hear_previous();
  if (previous_finished_ ||
      awake_s_since(heard_ns_) < previous_timeout_s_ + pulse_gap_s(previous_timeout_s_)) {
    return;
  }
  end_job(silence_of(previous_place_, previous_timeout_s_));
}

void Watchdog::check_transfer(double waited_s) {
  // A silent rank is named first, and the first rank to speak ends the others before they repeat it.
  const double turn_s = 1 + 0.25 * (next_ % 8);
  if (waited_s < timeout_s_ + 2 * pulse_gap_s(timeout_s_) + turn_s) return;
  end_job(fmt::format("{}: a transfer has not ended after {:g} s (see --timeout)", place_, timeout_s_));
}

void Watchdog::finish(const collectives::Communicator& world) {
  world.barrier();
  finished_ = true;
  tell_next({});
  world.wait_until([&] {
    hear_previous();
    return previous_finished_ && ring_.flushed();
  });
}

}  // namespace hpinfer::ranks

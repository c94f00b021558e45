#include "ranks/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <utility>

#include "ranks/stop_signal.hpp"
#include "records/errors.hpp"
#include "records/settings.hpp"
#include "records/wire.hpp"

namespace hpinfer::ranks {
namespace {

using collectives::now_ns;

struct Pulse {
  std::string place;  ///< empty: the rank has finished
  double timeout_s = 0;
  bool stop = false;  ///< a signal that reached one rank goes round to all
};

double seconds_since(std::int64_t time_ns) { return static_cast<double>(now_ns() - time_ns) * 1e-9; }

double pulse_gap_s(double timeout_s) { return std::min(timeout_s / 4, 5.0); }

void report_silence(const std::string& place, double timeout_s) {
  fmt::print(stderr, "hpinfer: {}: no progress for {:g} s (see --timeout)\n", place, timeout_s);
}

}  // namespace

Watchdog::Watchdog(const collectives::Communicator& world)
    : ring_(world),
      next_((world.rank() + 1) % world.size()),
      previous_place_(
          fmt::format("rank {}, while starting", (world.rank() + world.size() - 1) % world.size())),
      previous_timeout_s_(TestSettings{}.timeout_s),
      heard_ns_(now_ns()),
      beat_ns_(heard_ns_),
      timeout_s_(previous_timeout_s_),
      place_(fmt::format("rank {}, while starting", world.rank())),
      thread_([this](const std::stop_token& stop) { watch_own_beat(stop); }) {}

void Watchdog::set_place(std::string place) {
  {
    const std::scoped_lock lock(place_mutex_);
    place_ = std::move(place);
  }
  beat_ns_ = now_ns();
  tell_next(place_);
}

void Watchdog::set_timeout(double seconds) {
  beat_ns_ = now_ns();
  timeout_s_ = seconds;
  tell_next(place_);
}

void Watchdog::tell_next(std::string text) {
  told_to_stop_ = stop_requested();
  ring_.send(next_, records::encode(Pulse{std::move(text), timeout_s_, told_to_stop_}));
  told_ns_ = now_ns();
}

void Watchdog::hear_previous() {
  while (const auto letter = ring_.receive()) {
    auto pulse = records::decode<Pulse>(letter->bytes);
    previous_finished_ = pulse.place.empty();
    previous_place_ = std::move(pulse.place);
    previous_timeout_s_ = pulse.timeout_s;
    if (pulse.stop) request_stop();
    heard_ns_ = now_ns();
  }
}

void Watchdog::beat() {
  if (seconds_since(beat_ns_) < 0.01) return;
  beat_ns_ = now_ns();
  const bool due = seconds_since(told_ns_) > pulse_gap_s(timeout_s_) || told_to_stop_ != stop_requested();
  if (due && !finished_) tell_next(place_);
  hear_previous();
  if (previous_finished_ ||
      seconds_since(heard_ns_) < previous_timeout_s_ + pulse_gap_s(previous_timeout_s_)) {
    return;
  }
  report_silence(previous_place_, previous_timeout_s_);
  collectives::abort_job(records::exit_broken);
}

void Watchdog::check_transfer(double waited_s) {
  // A silent rank is named first, and the first rank to speak ends the others before they repeat it.
  const double turn_s = 1 + 0.25 * (next_ % 8);
  if (waited_s < timeout_s_ + 2 * pulse_gap_s(timeout_s_) + turn_s) return;
  fmt::print(stderr, "hpinfer: {}: a transfer has not ended after {:g} s (see --timeout)\n", place_,
             timeout_s_.load());
  collectives::abort_job(records::exit_broken);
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

void Watchdog::watch_own_beat(const std::stop_token& stop) {
  std::condition_variable_any wake;
  std::unique_lock lock(place_mutex_);
  // Counted in naps, so that the time for which a whole job was suspended does not count.
  constexpr std::chrono::duration<double> nap(0.25);
  double silent_s = 0;
  for (std::int64_t seen = 0; !wake.wait_for(lock, stop, nap, [&] { return stop.stop_requested(); });) {
    silent_s = std::exchange(seen, beat_ns_) == beat_ns_ ? silent_s + nap.count() : 0;
    // The next rank gets the first turn to say it.
    if (silent_s < timeout_s_ + 2 * pulse_gap_s(timeout_s_) + 2) continue;
    report_silence(place_, timeout_s_);
    std::_Exit(records::exit_broken);
  }
}

}  // namespace hpinfer::ranks

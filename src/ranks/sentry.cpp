#include "ranks/sentry.hpp"

#include <cstdlib>
#include <thread>
#include <utility>

#include "ranks/stop_signal.hpp"
#include "records/console.hpp"

namespace hpinfer::ranks {

void Sentry::watch(std::string complaint, double patience_s) {
  const std::scoped_lock lock(mutex_);
  beat();
  complaint_ = std::move(complaint);
  patience_s_ = patience_s;
}

void Sentry::wait_for_save() const {
  std::this_thread::sleep_for(std::chrono::duration<double>(abort_delay_s_));
}

void Sentry::look() {
  if (!enforces_stops_ || !stop_requested()) {
    stop_seen_ns_.reset();
  } else if (!stop_seen_ns_) {
    stop_seen_ns_ = collectives::awake_ns();
  } else if (collectives::awake_s_since(*stop_seen_ns_) > (speaks_ ? 3 : 4)) {
    leave(speaks_ ? "stopped by a signal while starting or loading; no finished run is lost" : "",
          records::exit_stopped);
  }
  std::unique_lock lock(mutex_);
  if (silent_s() < patience_s_) return;
  const std::string complaint = complaint_;
  lock.unlock();
  leave(complaint, records::exit_broken);
}

void Sentry::leave(const std::string& complaint, records::ExitStatus status) const {
  wait_for_save();
  if (!complaint.empty()) records::say("hpinfer: " + complaint);
  std::_Exit(status);
}

}  // namespace hpinfer::ranks

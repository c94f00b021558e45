#include "measure/steady_window.hpp"

namespace hpinfer::measure {

bool SteadyWindow::may_open(std::int64_t now_ns) const {
  const load::Demand& demand = setup_.demand;
  const double elapsed_s = static_cast<double>(now_ns - setup_.ledger.start_ns()) * 1e-9;
  if (elapsed_s >= load::longest_fill_s(demand.duration_s, demand.think_time_s)) return true;
  return elapsed_s >= load::warm_up_s(demand.duration_s) && setup_.ledger.users->is_filled(now_ns);
}

bool SteadyWindow::may_close(std::int64_t now_ns) const {
  const load::Demand& demand = setup_.demand;
  const serving::Ledger& ledger = setup_.ledger;
  const auto ended = static_cast<double>(ledger.latency.histogram.count() + ledger.failed);
  const double open_s = static_cast<double>(now_ns - ledger.start_ns() - ledger.fill_ns()) * 1e-9;
  return open_s >= demand.duration_s &&
         ended * demand.users >= static_cast<double>(demand.min_requests) * setup_.own_users;
}

void SteadyWindow::step(bool must_end) {
  const std::int64_t now_ns = collectives::now_ns();
  if (phase_ == Phase::filling && (must_end || may_open(now_ns))) {
    unfilled_ = {setup_.ledger.users->is_filled(now_ns) ? 0 : 1};
    vote_ = setup_.world.start_max(unfilled_);
    phase_ = Phase::opening;
  }
  if (phase_ == Phase::opening && vote_.done()) {
    setup_.ledger.open_window(now_ns);
    setup_.on_opening();
    phase_ = Phase::open;
  }
  if (phase_ == Phase::open && (must_end || may_close(now_ns))) {
    vote_ = setup_.world.start_max(unfilled_);
    phase_ = Phase::closing;
  }
  if (phase_ == Phase::closing && vote_.done()) {
    setup_.ledger.close_window(now_ns);
    setup_.on_closing();
    phase_ = Phase::closed;
  }
}

void SteadyWindow::finish() {
  setup_.world.wait_until([this] {
    step(true);
    return phase_ == Phase::closed;
  });
}

}  // namespace hpinfer::measure

#include "measure/user_figures.hpp"

#include <array>

#include "load/drift.hpp"

namespace hpinfer::measure {

void add_user_figures(const collectives::Communicator& world, const load::Demand& demand,
                      const RankOutcome& outcome, TestResult& test) {
  const serving::Ledger& ledger = outcome.ledger;
  load::WorkByPart work = ledger.work.by_part(ledger.window_ns());
  world.sum(work);
  std::array sums{outcome.cell.load_share * serving::to_ms(ledger.window_ns()) * 1e-3, ledger.users->pauses_s,
                  static_cast<double>(ledger.users->pauses)};
  world.sum(sums);
  const auto [window_s, pauses_s, pauses] = sums;
  const std::int64_t requests = world.sum(ledger.latency.histogram.count());
  test.duration_s = window_s;
  records::UserFigures& users = test.users.emplace();
  users.filled = outcome.was_filled;
  users.fill_s = serving::to_ms(ledger.fill_ns()) * 1e-3;
  users.longest_request_s = world.max(serving::to_ms(ledger.longest_request_ns) * 1e-3);
  if (const auto drift = load::drift_of(work, demand.think_time_s > 0 ? requests : 0)) {
    users.drift = drift->share;
    users.drift_limit = drift->limit;
  }
  if (demand.think_time_s > 0 && pauses > 0) users.mean_think_s = pauses_s / pauses;
}

}  // namespace hpinfer::measure

#include "run/route_trials.hpp"

#include <algorithm>
#include <limits>

#include "load/rate_search.hpp"

namespace hpinfer::run {
namespace {

using collectives::Route;
using records::RouteTrial;
using records::Scenario;

double trial_s(const records::TestSettings& settings) {
  return std::min(settings.duration_s, std::clamp(settings.duration_s / 40, 1.0, 5.0));
}

}  // namespace

std::vector<RouteTrial> choose_route(Team& team, Bench& bench, const records::TestSettings& settings,
                                     const MeasureRun& measure) {
  const std::vector<Route> routes = bench.routes();
  if (routes.size() < 2) return {};
  const bool server = settings.scenario == Scenario::server;
  std::vector<RouteTrial> trials;
  for (const Route route : routes) {
    bench.use(route);
    const load::Demand saturating{.scenario = server ? Scenario::offline : settings.scenario,
                                  .duration_s = trial_s(settings)};
    // The first run over a route pays for its connections.
    measure({.scenario = saturating.scenario, .duration_s = saturating.duration_s / 4});
    const records::TestResult run = measure(saturating);
    trials.push_back({std::string(records::name_of(route)), run.samples_per_s, run.duration_s});
  }
  broadcast(team.world(), trials);
  auto best = std::ranges::max_element(trials, {}, &RouteTrial::samples_per_s);

  // Server sends a message for nearly every request, which disturbs a model more than whole batches do.
  if (server) {
    const double share = settings.load.value_or(load::first_probe_share);
    const double rate_per_s = settings.rate_per_s.value_or(share * best->samples_per_s);
    for (std::size_t index = routes.size(); index-- > 0;) {
      bench.use(routes[index]);
      const records::TestResult run =
          measure({.scenario = Scenario::server, .duration_s = trial_s(settings), .rate_per_s = rate_per_s});
      if (run.latency) trials[index].p99_ms = run.latency->p99_ms;
    }
    const auto p99_ms = [](const RouteTrial& trial) {
      return trial.p99_ms.value_or(std::numeric_limits<double>::infinity());
    };
    best = std::ranges::min_element(trials, {}, p99_ms);
  }
  std::int64_t chosen = best - trials.begin();
  broadcast(team.world(), chosen);
  bench.use(routes.at(chosen));
  return trials;
}

double route_trials_s(const records::TestSettings& settings) {
  if (settings.transport != records::TransportKind::automatic) return 0;
  constexpr int most_routes = 3;
  return most_routes * trial_s(settings) * (settings.scenario == Scenario::server ? 2.25 : 1.25);
}

}  // namespace hpinfer::run

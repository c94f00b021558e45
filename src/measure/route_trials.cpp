#include "measure/route_trials.hpp"

#include <algorithm>
#include <limits>

#include "load/rate_search.hpp"

namespace hpinfer::measure {
namespace {

using collectives::Route;
using records::RouteTrial;

double trial_s(const TestSettings& settings) {
  return std::min(settings.duration_s, std::clamp(settings.duration_s / 40, 1.0, 5.0));
}

}  // namespace

RouteChoice choose_route(std::span<const Route> routes, const TestSettings& settings, const TryRoute& run,
                         const collectives::Communicator& world) {
  const bool server = settings.scenario == Scenario::server;
  std::vector<RouteTrial> trials;
  for (const Route route : routes) {
    const load::Demand saturating{
        .scenario = load::is_stream(settings.scenario) ? settings.scenario : Scenario::offline,
        .duration_s = trial_s(settings)};
    // The first run over a route pays for its connections.
    run(route, {.scenario = saturating.scenario, .duration_s = saturating.duration_s / 4});
    const TestResult result = run(route, saturating);
    trials.push_back({std::string(records::name_of(route)), result.samples_per_s, result.duration_s});
  }
  ranks::broadcast(world, trials);
  auto best = std::ranges::max_element(trials, {}, &RouteTrial::samples_per_s);

  // Server sends a message for nearly every request, which disturbs a model more than whole batches do.
  if (server) {
    const double share = settings.load.value_or(load::first_trial_share);
    const double rate_per_s = settings.rate_per_s.value_or(share * best->samples_per_s);
    for (std::size_t index = routes.size(); index-- > 0;) {
      const TestResult result =
          run(routes[index],
              {.scenario = Scenario::server, .duration_s = trial_s(settings), .rate_per_s = rate_per_s});
      if (result.latency) trials[index].p99_ms = result.latency->p99_ms;
    }
    const auto p99_ms = [](const RouteTrial& trial) {
      return trial.p99_ms.value_or(std::numeric_limits<double>::infinity());
    };
    best = std::ranges::min_element(trials, {}, p99_ms);
  }
  return {ranks::decided_by_first(world, [&] { return routes[best - trials.begin()]; }), trials};
}

double route_trials_s(const TestSettings& settings) {
  if (settings.transport != TransportKind::automatic) return 0;
  constexpr int most_routes = 3;
  return most_routes * trial_s(settings) * (settings.scenario == Scenario::server ? 2.25 : 1.25);
}

}  // namespace hpinfer::measure

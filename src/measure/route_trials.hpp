// `transport auto`: a short run of the test's own load over each route.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "collectives/route.hpp"
#include "load/scenario.hpp"
#include "ranks/team.hpp"
#include "records/result.hpp"

namespace hpinfer::measure {

struct RouteChoice {
  collectives::Route route;
  std::vector<records::RouteTrial> trials;
};

using TryRoute = std::function<TestResult(collectives::Route, const load::Demand&)>;

/// Collective.
RouteChoice choose_route(std::span<const collectives::Route> routes, const TestSettings& settings,
                         const TryRoute& run, const collectives::Communicator& world);

/// The most that its runs take.
double route_trials_s(const TestSettings& settings);

}  // namespace hpinfer::measure

// `transport auto`: a short run of the test's own load over each route.
#pragma once

#include <functional>
#include <vector>

#include "run/bench.hpp"

namespace hpinfer::run {

using MeasureRun = std::function<records::TestResult(const load::Demand&)>;

/// Collective. Leaves `bench` on the best of its routes. Empty where there is no choice.
std::vector<records::RouteTrial> choose_route(Team& team, Bench& bench, const records::TestSettings& settings,
                                              const MeasureRun& measure);

/// The most that its runs take.
double route_trials_s(const records::TestSettings& settings);

}  // namespace hpinfer::run

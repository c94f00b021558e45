// Turns a test as written into one that this job can run, or says why it cannot, before any measuring.
#pragma once

#include <span>
#include <vector>

#include "plan/plan.hpp"
#include "preflight/ready_test.hpp"
#include "preflight/site.hpp"

namespace hpinfer::preflight {

bool uses_nccl(std::span<const ReadyTest> tests);

/// Collective. Puts tests in the place of "all" layouts, and of a curve's users.
plan::Plan expand_plan(const Site& where, plan::Plan plan);

/// Collective. `plan` is expanded.
std::vector<ReadyTest> check_plan(const Site& where, const plan::Plan& plan);

}  // namespace hpinfer::preflight

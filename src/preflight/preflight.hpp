// Turns a test as written into one that this job can run, or says why it cannot, before any measuring.
#pragma once

#include <span>
#include <vector>

#include "plan/plan.hpp"
#include "preflight/ready_test.hpp"
#include "ranks/hardware.hpp"

namespace hpinfer::preflight {

bool uses_nccl(std::span<const ReadyTest> tests);

/// Collective. With `planning_only`, a GPU test passes on a login node, which has no GPU to check against.
std::vector<ReadyTest> check_plan(ranks::Team& team, ranks::Hardware& hardware, const plan::Plan& plan,
                                  bool planning_only);

}  // namespace hpinfer::preflight

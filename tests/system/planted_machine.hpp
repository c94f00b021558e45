// The made-up node that this rank runs on; see planted_machine.cpp.
#pragma once

#include "tests/system/planted.hpp"
#include "tests/telemetry/fake_nvml.hpp"

namespace hpinfer {

/// 0 without made-up nodes.
int made_up_node();
FakeGpu& fake_gpu();

}  // namespace hpinfer

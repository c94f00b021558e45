#pragma once

#include <span>
#include <string_view>

#include "kernels/device.hpp"

namespace hpinfer::telemetry {

/// The ordinal, in `visible`, of a rank's GPU. `devices` lists ordinals, UUIDs or unique prefixes of UUIDs by
/// local rank, between commas; empty means all that are visible. Further ranks wrap round.
/// Throws InputError, with the valid choices.
int choose_gpu(std::span<const kernels::DeviceInfo> visible, int local_rank, std::string_view devices);

}  // namespace hpinfer::telemetry

#pragma once

#include <string_view>

namespace hpinfer::run {

/// What stands in for the hardware in this executable, as in "emulated GPUs"; empty in hpinfer itself.
/// A test's executable links a definition of its own, so that none of its files can pass for a measurement.
std::string_view simulation();

}  // namespace hpinfer::run

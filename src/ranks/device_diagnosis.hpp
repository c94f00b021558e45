// What is known when a GPU has failed: the driver's Xid events, and the plans that were in use.
#pragma once

#include <string>

#include "kernels/backend.hpp"
#include "ranks/team.hpp"
#include "telemetry/nvml.hpp"

namespace hpinfer::ranks {

/// While it exists, `team` adds this to the message of a device error. `backend` outlives it.
class DeviceDiagnosis {
 public:
  DeviceDiagnosis(Team& team, kernels::Backend& backend);
  DeviceDiagnosis(const DeviceDiagnosis&) = delete;
  DeviceDiagnosis& operator=(const DeviceDiagnosis&) = delete;
  ~DeviceDiagnosis();

 private:
  [[nodiscard]] std::string xids();

  Team& team_;
  telemetry::NvmlGpu gpu_;
};

}  // namespace hpinfer::ranks

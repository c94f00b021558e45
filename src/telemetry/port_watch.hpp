// A node's network ports over time, from sysfs.
#pragma once

#include <filesystem>
#include <vector>

#include "records/health.hpp"
#include "telemetry/growth.hpp"
#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

/// Watches the InfiniBand and RoCE ports and, if none is active, the physical Ethernet ports too.
class PortWatch {
 public:
  PortWatch(int rank, const Sources& sources);

  /// `time_s` has passed since construction.
  std::vector<records::PortHealth> read(double time_s);

 private:
  struct Port {
    std::filesystem::path folder;
    records::PortHealth row;
    Growth downs;
    Growth recoveries;
    Growth symbol_errors;
    Growth receive_errors;

    void read();
  };

  std::vector<Port> ports_;
};

}  // namespace hpinfer::telemetry

// One physical GPU's health over time.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "records/health.hpp"
#include "telemetry/growth.hpp"
#include "telemetry/nvml.hpp"
#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

/// Times are seconds since construction.
class GpuWatch {
 public:
  GpuWatch(int rank, const std::string& pci_bus_id, const Sources& sources);

  /// Looks at what leaves no trace in a counter.
  void sample(double time_s);
  records::GpuHealth read(double time_s);

 private:
  struct Slowdown {
    Growth counted_s;
    double sampled_s = 0;
  };

  void sample_slowdown(std::uint64_t reasons, double interval_s);
  void sample_pcie(bool was_busy);
  void sample_xids();
  void read_counters();
  void read_nvlinks();

  NvmlGpu gpu_;
  records::GpuHealth row_;
  double sampled_until_s_ = 0;
  bool bare_slowdown_before_ = false;
  Slowdown thermal_;
  Slowdown hardware_thermal_;
  Slowdown power_brake_;
  Slowdown hardware_;
  Growth corrected_;
  Growth uncorrected_;
  Growth remapped_;
  Growth replays_;
  std::int64_t xid_events_ = 0;
  std::set<int> xids_;
};

}  // namespace hpinfer::telemetry

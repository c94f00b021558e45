// What a rank's GPU, ports and libraries say of themselves while a job runs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "telemetry/gpu_watch.hpp"
#include "telemetry/nccl_log.hpp"
#include "telemetry/port_watch.hpp"

namespace hpinfer::telemetry {

struct HealthSetup {
  int rank = 0;
  std::string pci_bus_id;         ///< empty without a GPU
  bool accounts_for_gpu = false;  ///< true on one rank per physical GPU
  bool reads_node = false;        ///< true on one rank per node
  bool uses_nccl = false;
  std::vector<Property> libraries;
  Sources sources;
  double period_s = 0.5;  ///< between samples
};

/// Make it before any load and any NCCL call. With `uses_nccl` it sets NCCL's log variables while it lives.
class HealthWatch {
 public:
  explicit HealthWatch(const HealthSetup& setup);

  /// This rank's rows, for the whole time since construction. What cannot be read is empty, with a note.
  records::Health read();

 private:
  [[nodiscard]] double elapsed_s() const;
  void sample_until(const std::stop_token& stop, double period_s);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  records::RankSoftware software_;
  std::optional<GpuWatch> gpu_;
  std::optional<PortWatch> ports_;
  std::optional<NcclLog> nccl_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;  ///< last, so that it ends first
};

}  // namespace hpinfer::telemetry

#include "ranks/monitors.hpp"

#include <chrono>
#include <thread>

namespace hpinfer::ranks {

telemetry::Monitor& Monitors::for_backend(BackendKind backend) {
  constexpr double idle_s = 2;
  const bool on_gpu = is_gpu(backend);
  const telemetry::MonitorSetup setup{
      .rank = team_.world().rank(),
      .pci_bus_id = on_gpu && hardware_.gpu() ? hardware_.gpu()->pci_bus_id : "",
      .accounts_for_gpu = hardware_.first_on_board(),
      .reads_node = team_.node().rank() == 0};
  telemetry::Monitor& monitor = by_gpu_use_.try_emplace(on_gpu, setup).first->second;
  // A test of outside servers has no use for it, and the next test may.
  if (backend != BackendKind::remote && rested_.insert(on_gpu).second)
    team_.agree("measuring idle power", [&] { monitor.measure_idle(idle_s); });
  return monitor;
}

std::vector<records::EnergyReading> read_idle_meters(Team& team, telemetry::Monitor& monitor,
                                                     double seconds) {
  const bool metered = team.world().any(monitor.has_meter());
  monitor.start([] { return telemetry::Work{}; });
  if (metered) std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  std::vector<records::EnergyReading> all;
  for (const auto& readings : gather(team.world(), monitor.stop().meters)) append(all, readings);
  return all;
}

}  // namespace hpinfer::ranks

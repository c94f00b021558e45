#include "probes/probes.hpp"

#include <stdexcept>

namespace hpinfer::probes {

namespace {

Measurements measure_named(Session& session) {
  switch (session.settings.probe.value()) {
    case Probe::gemm:
      return measure_gemm(session);
    case Probe::memory:
      return measure_memory(session);
    case Probe::host_device:
      return measure_host_device(session);
    case Probe::links:
      return measure_links(session);
    case Probe::collectives:
      return measure_collectives(session);
    case Probe::burn:
      return measure_burn(session);
  }
  throw std::logic_error("no such probe");
}

}  // namespace

Measurements measure(Session& session) {
  Measurements measured = measure_named(session);
  const bool rates_devices = session.route == Route::none && !measured.rows.empty();
  if (session.world.any(rates_devices && session.shares_device()))
    measured.notes.emplace_back(
        "Ranks take turns on a device or a core, so their rates may overstate it when added up.");
  return measured;
}

}  // namespace hpinfer::probes

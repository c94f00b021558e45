#include "run/probe_run.hpp"

#include <fmt/format.h>

#include "probes/judgement.hpp"
#include "run/provenance.hpp"
#include "run/stop_signal.hpp"

namespace hpinfer::run {
namespace {

using probes::Route;
using records::Probe;

Route route_of(const Team& team, const records::TestSettings& settings, kernels::Device& device) {
  const bool moves_data = settings.probe == Probe::links || settings.probe == Probe::collectives;
  if (!moves_data || team.world().size() == 1) return Route::none;
  if (settings.transport == records::TransportKind::nccl) return Route::nccl;
  if (settings.probe == Probe::collectives || !device.info().is_gpu()) return Route::mpi_host;
  // Links take device memory just where batches would.
  const auto cell = team.world().split(team.world().rank() / 4);
  return routes_for(team, cell, settings.transport, device).front();
}

probes::Session open_session(const Facilities& facilities, const records::TestSettings& settings) {
  Team& team = facilities.team;
  const double start_s = probes::now_s();
  kernels::Backend& backend = facilities.hardware.backend(settings.backend);
  const kernels::DeviceInfo& device = backend.device().info();
  const auto count_result = [&team, &progress = facilities.progress, start_s, planned_s = settings.duration_s,
                             results = 0.0]() mutable {
    team.beat();
    ++results;
    const double elapsed_s = probes::now_s() - start_s;
    if (progress.due(elapsed_s, planned_s)) progress.show({elapsed_s, planned_s, results / elapsed_s});
  };
  return {.settings = settings,
          .world = team.world(),
          .node = team.node(),
          .kind = team.split_by(fmt::format("{} {}", device.name, device.processors)),
          .nodes = team.nodes(),
          .backend = backend,
          .route = route_of(team, settings, backend.device()),
          .ranks_on_device = facilities.hardware.ranks_on_device(),
          .crowded = team.world().any(facilities.hardware.binding().own_threads == 0),
          .beat = team.heartbeat(),
          .count_result = count_result,
          .stop_requested = stop_requested};
}

}  // namespace

records::ProbeResult run_probe(const Facilities& facilities, const ReadyTest& test) {
  Team& team = facilities.team;
  const std::string_view name = name_of(test.settings.probe.value());
  records::ProbeResult result{.settings = test.settings, .notes = test.notes, .start_utc = utc_now()};
  facilities.progress.begin(std::string(name));
  bool interrupted = false;
  team.together(fmt::format("running the {} probe", name), [&] {
    probes::Session session = open_session(facilities, test.settings);
    result.transport_route = records::name_of(session.route);
    try {
      const probes::Measurements own = measure(session);
      // A probe that a stop has cut short is no result.
      session.stop_if_asked();
      result.end_utc = utc_now();
      auto by_rank = gather(team.world(), own);
      if (team.leads()) pool_and_judge(std::move(by_rank), facilities.ranks, result);
    } catch (const probes::Interrupted&) {
      interrupted = true;
    }
  });
  if (interrupted) throw Stopped{};
  return result;
}

}  // namespace hpinfer::run

#include "preflight/transports.hpp"

#include <fmt/format.h>

#include "collectives/ring_check.hpp"
#include "inputs/environment.hpp"

namespace hpinfer::preflight {
namespace {

using collectives::Memory;
using collectives::Route;

bool mpi_takes_device_buffers(const ranks::Team& team, const collectives::Communicator& cell,
                              kernels::Device& device) {
  const bool wanted = inputs::variable("HPINFER_MPI_DEVICE_BUFFERS") != "0";
  const bool claimed = device.info().is_gpu() && wanted && collectives::mpi_claims_device_buffers();
  if (!team.world().all(claimed)) return false;
  const auto transport = make_mpi_transport(cell, Memory::device);
  // A library's claim is not enough: small and large messages take different paths inside it.
  const bool small = pattern_survives_ring(cell, *transport, device, 256);
  const bool large = pattern_survives_ring(cell, *transport, device, std::size_t{4} << 20U);
  return team.world().all(small && large);
}

}  // namespace

std::string_view nccl_obstacle(const ranks::Hardware& hardware) {
  if (!hardware.all_have_gpus()) return "NCCL needs a GPU on every rank";
  const bool sharing_arranged =
      inputs::variable("NCCL_HOSTID") || inputs::variable("NCCL_MULTI_RANK_GPU_ENABLE");
  if (hardware.boards_are_shared() && !sharing_arranged)
    return "NCCL refuses ranks that share a GPU, or MIG slices of one";
  return {};
}

TransportKind choose_transport(const plan::Test& test, BackendKind backend, const ranks::Hardware& hardware,
                               bool gpus_imagined, std::vector<std::string>& notes) {
  const TransportKind asked = test.settings.transport;
  if (asked == TransportKind::mpi) return asked;
  std::string_view obstacle = "NCCL needs the cuda backend";
  if (backend == BackendKind::cuda) obstacle = gpus_imagined ? "" : nccl_obstacle(hardware);
  if (obstacle.empty()) return TransportKind::nccl;
  if (asked == TransportKind::nccl) test.refuse("transport", fmt::format("{}; use mpi", obstacle));
  if (is_gpu(backend)) notes.push_back(fmt::format("{}, so transport auto took MPI.", obstacle));
  return TransportKind::mpi;
}

std::vector<Route> routes_for(const ranks::Team& team, const collectives::Communicator& cell,
                              TransportKind kind, kernels::Device& device) {
  if (team.world().all(cell.size() == 1)) return {Route::none};
  if (kind == TransportKind::nccl) return {Route::nccl};
  const bool direct = mpi_takes_device_buffers(team, cell, device);
  if (kind == TransportKind::mpi) return {direct ? Route::mpi_device : Route::mpi_host};
  if (direct) return {Route::mpi_host, Route::mpi_device, Route::nccl};
  return {Route::mpi_host, Route::nccl};
}

std::unique_ptr<collectives::Transport> open_transport(const collectives::Communicator& cell, Route route,
                                                       kernels::Device& device) {
  if (route == Route::nccl) return make_nccl_transport(cell, device);
  return make_mpi_transport(cell, route == Route::mpi_device ? Memory::device : Memory::host);
}

}  // namespace hpinfer::preflight

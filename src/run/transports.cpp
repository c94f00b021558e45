#include "run/transports.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <string_view>

#include "collectives/ring_check.hpp"

namespace hpinfer::run {
namespace {

using collectives::Memory;
using collectives::Route;
using records::TransportKind;

bool device_buffers_wanted() {
  const char* const setting = std::getenv("HPINFER_MPI_DEVICE_BUFFERS");
  return setting == nullptr || std::string_view(setting) != "0";
}

bool mpi_takes_device_buffers(const Team& team, const collectives::Communicator& cell,
                              kernels::Device& device) {
  const bool claimed =
      device.info().is_gpu() && device_buffers_wanted() && collectives::mpi_claims_device_buffers();
  if (!team.world().all(claimed)) return false;
  const auto transport = make_mpi_transport(cell, Memory::device);
  // A library's claim is not enough: small and large messages take different paths inside it.
  const bool small = pattern_survives_ring(cell, *transport, device, 256);
  const bool large = pattern_survives_ring(cell, *transport, device, std::size_t{4} << 20U);
  return team.world().all(small && large);
}

}  // namespace

std::string_view nccl_obstacle(const Hardware& hardware) {
  if (!hardware.all_have_gpus()) return "NCCL needs a GPU on every rank";
  const bool sharing_arranged =
      std::getenv("NCCL_HOSTID") != nullptr || std::getenv("NCCL_MULTI_RANK_GPU_ENABLE") != nullptr;
  if (hardware.boards_are_shared() && !sharing_arranged) {
    return "NCCL refuses ranks that share a GPU, or MIG slices of one";
  }
  return {};
}

TransportKind choose_transport(const plan::Test& test, const Hardware& hardware, bool gpus_imagined,
                               std::vector<std::string>& notes) {
  const TransportKind asked = test.settings.transport;
  if (asked == TransportKind::mpi) return asked;
  const bool on_gpus = hardware.resolve(test.settings.backend) == records::BackendKind::cuda;
  std::string_view obstacle = "NCCL needs the cuda backend";
  if (on_gpus) obstacle = gpus_imagined ? "" : nccl_obstacle(hardware);
  if (obstacle.empty()) return TransportKind::nccl;
  if (asked == TransportKind::nccl) {
    throw records::InputError(test.blame("transport", fmt::format("{}; use mpi", obstacle)));
  }
  if (on_gpus) notes.push_back(fmt::format("{}, so transport auto took MPI.", obstacle));
  return TransportKind::mpi;
}

std::vector<Route> routes_for(const Team& team, const collectives::Communicator& cell, TransportKind kind,
                              kernels::Device& device) {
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

}  // namespace hpinfer::run

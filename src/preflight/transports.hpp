// Which transport a test gets.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/route.hpp"
#include "collectives/transport.hpp"
#include "plan/plan.hpp"
#include "ranks/hardware.hpp"

namespace hpinfer::preflight {

/// Why NCCL cannot join this job's ranks; empty if it can.
std::string_view nccl_obstacle(const ranks::Hardware& hardware);

/// NCCL or MPI, the same on every rank. `gpus_imagined`: plan as if each rank had a GPU. Throws InputError.
TransportKind choose_transport(const plan::Test& test, BackendKind backend, const ranks::Hardware& hardware,
                               bool gpus_imagined, std::vector<std::string>& notes);

/// Collective over all ranks, each with its own cell. The routes that `kind` allows to a device's memory:
/// all that work for `automatic`, and otherwise one.
std::vector<collectives::Route> routes_for(const ranks::Team& team, const collectives::Communicator& cell,
                                           TransportKind kind, kernels::Device& device);

/// Collective over `cell`.
std::unique_ptr<collectives::Transport> open_transport(const collectives::Communicator& cell,
                                                       collectives::Route route, kernels::Device& device);

constexpr TransportKind transport_of(collectives::Route route) {
  return route == collectives::Route::nccl ? TransportKind::nccl : TransportKind::mpi;
}

}  // namespace hpinfer::preflight

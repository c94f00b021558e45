// Which CPUs and memory a rank uses. CPUs are written as Linux lists them: "0-7,64-71".
#pragma once

#include <optional>
#include <span>
#include <string>

#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

/// One rank of this node, as the launcher left it.
struct LocalRank {
  std::string cpus;        ///< its `current_cpus()`, from before any `bind_rank`
  std::string pci_bus_id;  ///< of its GPU; empty without one
};

struct Binding {
  std::string cpus;
  int threads = 1;      ///< for compute: its share of physical cores, within the limits
  int own_threads = 0;  ///< hardware threads that no other rank runs on; 0 when oversubscribed
  std::string note;     ///< set when the binding will cost speed; it names no rank
};

std::string current_cpus();
/// The NUMA nodes of `current_cpus()`.
std::string current_numa_nodes();

/// Plans for this machine, binds all threads of the process and prefers the memory near them.
/// Every rank of the node passes the same `ranks`. Call it before the backend starts threads or allocates.
Binding bind_rank(std::span<const LocalRank> ranks, int local_rank, const Sources& sources = {});

/// Whether `cpus` lie in one core, although the node's ranks, bound to `used`, leave half of it or more idle.
bool confined_to_one_core(const std::string& cpus, std::span<const std::string> used,
                          const Sources& sources = {});

struct ThreadLimits {
  std::optional<int> requested;      ///< OMP_NUM_THREADS
  std::optional<double> quota_cpus;  ///< of the cgroup, which the node's ranks share
};
ThreadLimits thread_limits(const Sources& sources = {});

/// A launcher's binding stands. Ranks that share a mask split it by whole cores, each near its GPU.
/// `topology` is an hwloc synthetic description, or empty for this machine. Changes nothing.
Binding plan_binding(std::span<const LocalRank> ranks, int local_rank, const ThreadLimits& limits,
                     const Sources& sources = {}, const std::string& topology = {});

}  // namespace hpinfer::telemetry

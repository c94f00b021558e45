// hwloc, in terms of plain sets of CPU numbers.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

struct hwloc_topology;

namespace hpinfer::telemetry {

/// Hardware threads, by the operating system's numbers.
using Cpus = std::set<int>;

/// From and to "0-7,64-71". Text that is no such list gives an empty set.
Cpus parse_cpus(const std::string& list);
std::string format_cpus(const Cpus& cpus);

class Topology {
 public:
  /// An hwloc synthetic description, or empty for this machine.
  explicit Topology(const std::string& synthetic = {});

  /// Neighbours follow one another. It includes forbidden cores, so that all ranks see the same.
  [[nodiscard]] std::vector<Cpus> cores() const;
  [[nodiscard]] std::string numa_nodes(const Cpus& cpus) const;

  [[nodiscard]] Cpus binding() const;
  /// Binds every thread of the process; false if the system refuses.
  [[nodiscard]] bool bind(const Cpus& cpus) const;
  /// For this thread and those that it starts. A policy that the launcher set stands.
  void prefer_memory_near(const Cpus& cpus) const;

 private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace hpinfer::telemetry

#include "telemetry/affinity.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <vector>

#include "inputs/environment.hpp"
#include "records/text.hpp"
#include "telemetry/topology.hpp"

namespace hpinfer::telemetry {
namespace {

using Cores = std::vector<Cpus>;

/// A rank while it is being placed.
struct Seat {
  Cpus mask;  ///< the launcher's
  Cpus near;  ///< its GPU's; empty without one, or where the system does not say
  Cpus cpus;  ///< the outcome
};

Cpus common(const Cpus& one, const Cpus& other) {
  Cpus both;
  std::ranges::set_intersection(one, other, std::inserter(both, both.end()));
  return both;
}

bool overlap(const Cpus& one, const Cpus& other) {
  return std::ranges::any_of(one, [&](int cpu) { return other.contains(cpu); });
}

Cores within(const Cores& cores, const Cpus& mask) {
  Cores parts;
  for (const auto& core : cores) {
    if (overlap(core, mask)) parts.push_back(common(core, mask));
  }
  return parts;
}

/// Moves the first `count` free cores that lie in `region` to the seat.
void take(Seat& seat, Cores& free, const Cpus& region, std::size_t count) {
  for (auto core = free.begin(); count > 0 && core != free.end();) {
    if (overlap(*core, region)) {
      seat.cpus.merge(*core);
      core = free.erase(core);
      --count;
    } else {
      ++core;
    }
  }
}

/// Divides `free` among seats that share one mask, of which there are no more than cores.
void split(const std::vector<Seat*>& seats, Cores free) {
  const auto fair_share = free.size() / seats.size();
  std::map<Cpus, std::vector<Seat*>> by_gpu_region;
  for (auto* seat : seats) by_gpu_region[seat->near].push_back(seat);
  for (const auto& [region, neighbours] : by_gpu_region) {
    const auto share =
        std::clamp<std::size_t>(within(free, region).size() / neighbours.size(), 1, fair_share);
    for (auto* seat : neighbours) take(*seat, free, region, share);
  }
  // Those without a GPU, or with no core left near it, divide the rest.
  auto waiting = std::ranges::count_if(seats, [](const Seat* seat) { return seat->cpus.empty(); });
  for (auto* seat : seats) {
    if (seat->cpus.empty()) take(*seat, free, seat->mask, free.size() / waiting--);
  }
}

void place(std::vector<Seat>& seats, const Cores& cores) {
  std::map<Cpus, std::vector<Seat*>> by_mask;
  for (auto& seat : seats) by_mask[seat.mask].push_back(&seat);
  for (const auto& [mask, sharers] : by_mask) {
    const auto available = within(cores, mask);
    const bool bound_by_launcher = sharers.size() == 1 && available != cores;
    // With more ranks than cores, the kernel balances them better than a fixed split would.
    if (bound_by_launcher || sharers.size() > available.size()) {
      for (auto* seat : sharers) seat->cpus = mask;
    } else {
      split(sharers, available);
    }
  }
}

long users_of(const Cpus& cpus, const std::vector<Seat>& seats) {
  return std::ranges::count_if(seats, [&](const Seat& seat) { return overlap(cpus, seat.cpus); });
}

/// A core that several ranks run on counts for each in part.
double share_of_cores(const Seat& own, const std::vector<Seat>& seats, const Cores& cores) {
  double share = 1e-9;  // so that three thirds make one
  for (const auto& core : cores) {
    if (overlap(core, own.cpus)) share += 1.0 / static_cast<double>(users_of(core, seats));
  }
  return share;
}

Binding binding_of(const Seat& own, const std::vector<Seat>& seats, const Cores& cores,
                   const ThreadLimits& limits) {
  Binding binding{.cpus = format_cpus(own.cpus)};
  binding.threads = static_cast<int>(share_of_cores(own, seats, cores));
  binding.own_threads =
      static_cast<int>(std::ranges::count_if(own.cpus, [&](int cpu) { return users_of({cpu}, seats) == 1; }));
  if (limits.quota_cpus) {
    const auto quota = static_cast<int>(*limits.quota_cpus / static_cast<double>(seats.size()));
    binding.threads = std::min(binding.threads, quota);
    binding.own_threads = std::min(binding.own_threads, quota);
  }
  binding.threads = std::max(1, std::min(binding.threads, limits.requested.value_or(binding.threads)));
  if (!own.near.empty() && !overlap(own.near, own.mask)) {
    binding.note =
        "the launcher bound a rank to CPUs far from its GPU; with --bind-to none (mpirun) or "
        "--cpu-bind=none (srun), hpinfer places the ranks itself";
  }
  return binding;
}

/// Then the OpenMP runtime has pinned the main thread before main(), and the launcher's mask is lost.
bool openmp_binds() {
  if (const auto bind = inputs::variable("OMP_PROC_BIND")) return records::folded(*bind) != "false";
  return inputs::variable("OMP_PLACES") || inputs::variable("GOMP_CPU_AFFINITY");
}

}  // namespace

std::string current_cpus() { return format_cpus(Topology().binding()); }

std::string current_numa_nodes() {
  const Topology topology;
  return topology.numa_nodes(topology.binding());
}

bool confined_to_one_core(const std::string& cpus, std::span<const std::string> used,
                          const Sources& sources) {
  // hwloc would show only the CPUs of this job's cgroup.
  const auto folder = sources.root / "sys/devices/system/cpu";
  const Cpus own = parse_cpus(cpus);
  if (own.empty()) return false;
  const Cpus core = parse_cpus(
      first_line(folder / ("cpu" + std::to_string(*own.begin())) / "topology/thread_siblings_list"));
  Cpus busy = core;
  for (const std::string& other : used) busy.merge(parse_cpus(other));
  return std::ranges::includes(core, own) &&
         2 * busy.size() <= parse_cpus(first_line(folder / "online")).size();
}

Binding plan_binding(std::span<const LocalRank> ranks, int local_rank, const ThreadLimits& limits,
                     const Sources& sources, const std::string& topology) {
  std::vector<Seat> seats;
  for (const auto& rank : ranks) {
    const auto near = sources.root / "sys/bus/pci/devices" / rank.pci_bus_id / "local_cpulist";
    seats.push_back({.mask = parse_cpus(rank.cpus), .near = parse_cpus(first_line(near))});
  }
  const auto cores = Topology(topology).cores();
  place(seats, cores);
  return binding_of(seats.at(local_rank), seats, cores, limits);
}

Binding bind_rank(std::span<const LocalRank> ranks, int local_rank, const Sources& sources) {
  auto binding = plan_binding(ranks, local_rank, thread_limits(sources), sources);
  const Topology topology;
  const auto cpus = parse_cpus(binding.cpus);
  if (topology.bind(cpus)) {
    topology.prefer_memory_near(cpus);
  } else {
    binding.cpus = format_cpus(topology.binding());
    binding.own_threads = 0;
    binding.note = "the system refused to bind a rank to its CPUs";
  }
  if (openmp_binds()) {
    binding.note =
        "OMP_PROC_BIND, OMP_PLACES or GOMP_CPU_AFFINITY confines each rank to one OpenMP place; "
        "unset them, as hpinfer binds ranks itself";
  }
  return binding;
}

}  // namespace hpinfer::telemetry

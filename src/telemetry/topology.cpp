#include "telemetry/topology.hpp"

#include <hwloc.h>

#include <cerrno>
#include <system_error>

namespace hpinfer::telemetry {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

void check(int status, const char* what) {
  if (status < 0) throw std::system_error(errno, std::generic_category(), what);
}

Bitmap bitmap_of(const Cpus& cpus = {}) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  for (const int cpu : cpus) check(hwloc_bitmap_set(bitmap.get(), cpu), "hwloc_bitmap_set");
  return bitmap;
}

Cpus cpus_of(hwloc_const_bitmap_t bitmap) {
  Cpus cpus;
  // An endless set has no last member.
  const int last = hwloc_bitmap_last(bitmap);
  for (int cpu = 0; cpu <= last; ++cpu) {
    if (hwloc_bitmap_isset(bitmap, cpu)) cpus.insert(cpu);
  }
  return cpus;
}

std::string list_of(const Bitmap& bitmap) {
  std::string list(hwloc_bitmap_list_snprintf(nullptr, 0, bitmap.get()), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, bitmap.get());
  return list;
}

Bitmap nodes_of(hwloc_topology_t topology, const Cpus& cpus) {
  auto nodes = bitmap_of();
  check(hwloc_cpuset_to_nodeset(topology, bitmap_of(cpus).get(), nodes.get()), "hwloc_cpuset_to_nodeset");
  return nodes;
}

hwloc_topology_t new_topology() {
  hwloc_topology_t topology = nullptr;
  check(hwloc_topology_init(&topology), "hwloc_topology_init");
  return topology;
}

}  // namespace

Cpus parse_cpus(const std::string& list) {
  const auto bitmap = bitmap_of();
  return hwloc_bitmap_list_sscanf(bitmap.get(), list.c_str()) == 0 ? cpus_of(bitmap.get()) : Cpus();
}

std::string format_cpus(const Cpus& cpus) { return list_of(bitmap_of(cpus)); }

Topology::Topology(const std::string& synthetic) : topology_(new_topology(), hwloc_topology_destroy) {
  auto* topology = topology_.get();
  if (!synthetic.empty())
    check(hwloc_topology_set_synthetic(topology, synthetic.c_str()), "hwloc_topology_set_synthetic");
  check(hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED),
        "hwloc_topology_set_flags");
  check(hwloc_topology_load(topology), "hwloc_topology_load");
}

std::vector<Cpus> Topology::cores() const {
  const int depth = hwloc_get_type_or_below_depth(topology_.get(), HWLOC_OBJ_CORE);
  std::vector<Cpus> cores;
  for (auto* core = hwloc_get_obj_by_depth(topology_.get(), depth, 0); core != nullptr;
       core = core->next_cousin) {
    cores.push_back(cpus_of(core->cpuset));
  }
  return cores;
}

std::string Topology::numa_nodes(const Cpus& cpus) const { return list_of(nodes_of(topology_.get(), cpus)); }

Cpus Topology::binding() const {
  const auto bitmap = bitmap_of();
  check(hwloc_get_cpubind(topology_.get(), bitmap.get(), HWLOC_CPUBIND_PROCESS), "hwloc_get_cpubind");
  return cpus_of(bitmap.get());
}

bool Topology::bind(const Cpus& cpus) const {
  return hwloc_set_cpubind(topology_.get(), bitmap_of(cpus).get(), HWLOC_CPUBIND_PROCESS) == 0;
}

void Topology::prefer_memory_near(const Cpus& cpus) const {
  constexpr int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
  const auto nodes = nodes_of(topology_.get(), cpus);
  // Over several nodes, or where the system refuses a policy, first touch keeps memory near its thread.
  if (hwloc_bitmap_weight(nodes.get()) != 1) return;
  hwloc_membind_policy_t policy{};
  if (hwloc_get_membind(topology_.get(), bitmap_of().get(), &policy, flags) != 0) return;
  // Without HWLOC_MEMBIND_STRICT it is a preference: a full node spills over.
  if (policy == HWLOC_MEMBIND_FIRSTTOUCH)
    hwloc_set_membind(topology_.get(), nodes.get(), HWLOC_MEMBIND_BIND, flags);
}

}  // namespace hpinfer::telemetry

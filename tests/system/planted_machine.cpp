// With PLANTED_MACHINE, the ranks run on made-up nodes, PLANTED_NODE_RANKS to each. A node's files are in a
// numbered folder there, and its GPUs, "UUID@BUS_ID" between blanks, in PLANTED_GPUS. The host does their
// work. Without that variable, the GPUs are those of the CUDA backend.
#include "tests/system/planted_machine.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <sstream>

#include "kernels/backend.hpp"
#include "ranks/build_info.hpp"
#include "telemetry/affinity.hpp"
#include "telemetry/health.hpp"
#include "telemetry/inventory.hpp"

namespace hpinfer {
namespace {

bool made_up() { return !setting("PLANTED_MACHINE").empty(); }

bool has_planted_gpus() { return !setting("PLANTED_GPUS").empty(); }

telemetry::Sources machine() {
  return made_up() ? telemetry::Sources{fmt::format("{}/{}", setting("PLANTED_MACHINE"), made_up_node())}
                   : telemetry::Sources{};
}

}  // namespace

int made_up_node() { return made_up() ? world_rank() / std::stoi(setting("PLANTED_NODE_RANKS")) : 0; }

/// The test puts the fake NVML where the loader finds it first.
FakeGpu& fake_gpu() {
  static void* const nvml = dlopen(machine().nvml_library.c_str(), RTLD_NOW);
  return *static_cast<FakeGpu*>(dlsym(nvml, "fake_gpu"));
}

// NOLINTBEGIN(misc-use-internal-linkage)
PLANT(visible_gpus, "_ZN7hpinfer7kernels12visible_gpusEv", decltype(kernels::visible_gpus));
kernels::GpuSurvey planted_visible_gpus() {
  if (!has_planted_gpus()) return real_visible_gpus();
  kernels::GpuSurvey survey;
  std::istringstream gpus(setting("PLANTED_GPUS"));
  for (std::string uuid, bus_id; std::getline(gpus >> std::ws, uuid, '@') >> bus_id;) {
    survey.gpus.push_back(
        {"made-up GPU", fmt::format("{}-{}", uuid, made_up_node()), bus_id, 1U << 30U, 90, 132});
    fake_gpu().mig = uuid.starts_with("MIG");
  }
  fake_gpu().limit_w = fake_gpu().default_limit_w;
  return survey;
}

PLANT(open_cuda, "_ZN7hpinfer7kernels9open_cudaEi", decltype(kernels::open_cuda));
std::unique_ptr<kernels::Backend> planted_open_cuda(int ordinal) {
  return has_planted_gpus() ? kernels::open_reference(1) : real_open_cuda(ordinal);
}

PLANT(describe_host, "_ZN7hpinfer9telemetry13describe_hostERNS_7records8RankInfoERKNS0_7SourcesE",
      decltype(telemetry::describe_host));
void planted_describe_host(records::RankInfo& rank, const telemetry::Sources& /*sources*/) {
  real_describe_host(rank, machine());
  if (made_up()) rank.host = fmt::format("node{}", made_up_node());
}

PLANT(gpu_is_reachable,
      "_ZN7hpinfer9telemetry16gpu_is_reachableERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS0_"
      "7SourcesE",
      decltype(telemetry::gpu_is_reachable));
bool planted_gpu_is_reachable(const std::string& bus_id, const telemetry::Sources& /*sources*/) {
  return real_gpu_is_reachable(bus_id, machine());
}

PLANT(confined,
      "_ZN7hpinfer9telemetry20confined_to_one_coreERKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEESt4spanIS7_Lm18446744073709551615EERKNS0_7SourcesE",
      decltype(telemetry::confined_to_one_core));
bool planted_confined(const std::string& cpus, std::span<const std::string> used,
                      const telemetry::Sources& /*sources*/) {
  return real_confined(cpus, used, machine());
}

PLANT(health_watch, "_ZN7hpinfer9telemetry11HealthWatchC1ERKNS0_11HealthSetupE",
      void(telemetry::HealthWatch*, const telemetry::HealthSetup&));
void planted_health_watch(telemetry::HealthWatch* watch, const telemetry::HealthSetup& setup) {
  constexpr unsigned hardware_thermal_slowdown = 0x48;
  if (planted("throttling")) fake_gpu().reasons = hardware_thermal_slowdown;
  if (planted("ecc-errors")) fake_gpu().ecc_uncorrected = 2;
  telemetry::HealthSetup changed = setup;
  changed.sources = machine();
  real_health_watch(watch, changed);
}

PLANT(build_info, "_ZN7hpinfer5ranks10build_infoEv", decltype(ranks::build_info));
std::vector<records::Property> planted_build_info() {
  std::vector<records::Property> info = real_build_info();
  int started = 0;
  PMPI_Initialized(&started);
  if (started != 0 && planted("other-build")) info.at(1).value = "0ld0ld0";
  return info;
}
// NOLINTEND(misc-use-internal-linkage)

}  // namespace hpinfer

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm) {
  return hpinfer::made_up() ? PMPI_Comm_split(comm, hpinfer::made_up_node(), key, newcomm)
                            : PMPI_Comm_split_type(comm, split_type, key, info, newcomm);
}

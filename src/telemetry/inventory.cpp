#include "telemetry/inventory.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <map>
#include <string_view>
#include <system_error>

#include "inputs/environment.hpp"
#include "records/text.hpp"
#include "telemetry/affinity.hpp"
#include "telemetry/nccl_log.hpp"
#include "telemetry/nvml.hpp"

namespace hpinfer::telemetry {
namespace {

using Path = std::filesystem::path;

/// From a file of "key: value" lines. Empty if there is no such key.
std::string proc_value(const Path& file, std::string_view key) {
  for (const std::string& line : lines_if_readable(file)) {
    if (!line.starts_with(key)) continue;
    const auto value = line.find_first_not_of(": \t", line.find(':'));
    if (value != std::string::npos) return line.substr(value);
  }
  return {};
}

std::string cpu_model(const Sources& sources, std::string_view architecture) {
  const Path cpuinfo = sources.root / "proc/cpuinfo";
  if (auto name = proc_value(cpuinfo, "model name"); !name.empty()) return name;
  // Arm CPUs give only numbers.
  const auto part = proc_value(cpuinfo, "CPU part");
  if (part.empty()) return std::string(architecture);
  return fmt::format("{}, implementer {}, part {}", architecture, proc_value(cpuinfo, "CPU implementer"),
                     part);
}

/// The smallest step seen on the clock that times requests.
double timer_resolution_s() {
  using std::chrono::steady_clock;
  auto smallest = steady_clock::duration::max();
  for (int trial = 0; trial < 50; ++trial) {
    const auto before = steady_clock::now();
    auto after = steady_clock::now();
    while (after == before) after = steady_clock::now();
    smallest = std::min(smallest, after - before);
  }
  return std::chrono::duration<double>(smallest).count();
}

bool steers(std::string_view name) {
  constexpr auto families = std::to_array<std::string_view>(
      {"CUBLAS", "CUDA_", "CUDNN_", "DNNL_", "FI_", "GOMP_", "HPINFER_DISABLE", "HPINFER_ENABLE", "I_MPI_",
       "MPICH_", "MPIR_CVAR_", "NCCL_", "OMPI_MCA_", "OMP_", "ONEDNN_", "UCX_"});
  constexpr auto of_slurm = std::to_array<std::string_view>(
      {"SLURM_CLUSTER_NAME", "SLURM_CPUS_PER_TASK", "SLURM_CPU_BIND_TYPE", "SLURM_GPUS_ON_NODE",
       "SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_PARTITION", "SLURM_MPI_TYPE", "SLURM_NTASKS",
       "SLURM_TASKS_PER_NODE"});
  return std::ranges::any_of(families, [&](auto family) { return name.starts_with(family); }) ||
         std::ranges::count(of_slurm, name) > 0;
}

/// `entry` is name and value together, as a value may hold "token=..." or "user:password@host".
bool looks_secret(std::string entry) {
  // Open MPI passes a fabric's job key as "precondition_transports".
  constexpr auto signs =
      std::to_array<std::string_view>({"auth", "cookie", "credential", "jwt", "key", "passphrase", "passw",
                                       "precondition", "secret", "token", "@"});
  entry = records::folded(entry);
  return std::ranges::any_of(signs, [&](auto sign) { return entry.find(sign) != std::string::npos; });
}

/// Display and 3D controllers; NVIDIA's switches, bridges and audio functions have other classes.
bool is_nvidia_gpu(const Path& device) {
  return first_line(device / "vendor") == "0x10de" && first_line(device / "class").starts_with("0x03");
}

/// A device cgroup refuses with EPERM, whereas a file's mode gives EACCES.
bool cgroup_denies_every_gpu(const Sources& sources) {
  auto files = entries_of(sources.root / "dev");
  std::erase_if(files, [](const Path& file) {
    const auto name = file.filename().string();
    return !name.starts_with("nvidia") || std::isdigit(static_cast<unsigned char>(name[6])) == 0;
  });
  const auto denied = [](const Path& file) { return access(file.c_str(), R_OK) != 0 && errno == EPERM; };
  return !files.empty() && std::ranges::all_of(files, denied);
}

/// Where NCCL looks for settings, the strongest first.
std::vector<Path> nccl_files(const Sources& sources) {
  std::vector<Path> files;
  if (const auto named = inputs::variable("NCCL_CONF_FILE"); named && !named->empty()) {
    files.emplace_back(*named);
  } else if (const passwd* user = getpwuid(getuid())) {
    files.push_back(sources.root / Path(user->pw_dir).relative_path() / ".nccl.conf");
  }
  files.push_back(sources.root / "etc/nccl.conf");
  return files;
}

std::string how_withheld(const Sources& sources) {
  const auto cuda = inputs::variable("CUDA_VISIBLE_DEVICES");
  if (cuda == "" || cuda == "-1" || cuda == "NoDevFiles")
    return fmt::format("CUDA_VISIBLE_DEVICES is \"{}\"", *cuda);
  if (cgroup_denies_every_gpu(sources)) return "the job was allocated none of them";
  return {};
}

utsname system_names() {
  utsname system{};
  if (uname(&system) != 0) throw std::system_error(errno, std::generic_category(), "uname");
  return system;
}

}  // namespace

std::string host_name() { return system_names().nodename; }

void describe_host(RankInfo& rank, const Sources& sources) {
  const utsname system = system_names();
  rank.host = system.nodename;
  rank.kernel = system.release;
  rank.cpu_model = cpu_model(sources, system.machine);
  rank.cpus = current_cpus();
  rank.numa_nodes = current_numa_nodes();
  rank.timer_resolution_s = timer_resolution_s();
  rank.gpus_on_node = gpu_presence(sources).on_node;
}

void describe_device(RankInfo& rank, const kernels::DeviceInfo& device, const Sources& sources) {
  rank.device = device.name;
  rank.device_uuid = device.uuid;
  rank.pci_bus_id = device.pci_bus_id;
  rank.device_memory_bytes = static_cast<std::int64_t>(device.memory_bytes);
  if (!device.is_gpu()) return;
  const NvmlGpu gpu(sources.nvml_library, device.pci_bus_id);
  rank.driver = gpu.driver();
  rank.device_serial = gpu.serial();
  rank.device_part_number = gpu.part_number();
  rank.vbios = gpu.vbios();
  rank.nvlink_domain = gpu.nvlink_domain();
  rank.max_core_clock_mhz = gpu.max_core_clock_mhz().value;
  rank.max_memory_clock_mhz = gpu.max_memory_clock_mhz().value;
  rank.power_limit_w = gpu.power_limit_w().value;
  rank.default_power_limit_w = gpu.default_power_limit_w().value;
  rank.compute_capability = device.compute_capability;
  rank.multiprocessors = device.processors;
  rank.memory_bus_bits = gpu.memory_bus_bits().value;
}

bool has_other_processes(const kernels::DeviceInfo& gpu, int ranks, const Sources& sources) {
  const NvmlGpu board(sources.nvml_library, gpu.pci_bus_id);
  return !board.is_partitioned() && board.processes().value_or(0) > ranks;
}

std::vector<Property> steering_environment() {
  std::vector<Property> variables;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string entry = *next;
    const auto equals = entry.find('=');
    const auto name = entry.substr(0, equals);
    if (!steers(name) || looks_secret(entry)) continue;
    if (const auto value = NcclLog::users_variable(name)) variables.push_back({name, *value});
  }
  std::ranges::sort(variables, {}, &Property::name);
  return variables;
}

std::vector<Property> nccl_settings(const Sources& sources) {
  std::map<std::string, std::string> found;
  for (const auto& [name, value] : steering_environment()) found.emplace(name, value);
  for (const Path& file : nccl_files(sources)) {
    for (const std::string& line : lines_if_readable(file)) {
      if (const auto equals = line.find('='); equals != std::string::npos && !looks_secret(line))
        found.emplace(line.substr(0, equals), line.substr(equals + 1));
    }
  }
  std::vector<Property> settings;
  for (const auto& [name, value] : found) {
    if (name.starts_with("NCCL_")) settings.push_back({name, value});
  }
  return settings;
}

std::int64_t peak_memory_bytes() {
  // getrusage would include the peak of the program that started this one.
  const auto kib = proc_value("/proc/self/status", "VmHWM");
  return kib.empty() ? 0 : std::stoll(kib) * 1024;
}

GpuPresence gpu_presence(const Sources& sources) {
  const auto count = std::ranges::count_if(entries_of(sources.root / "sys/bus/pci/devices"), is_nvidia_gpu);
  return {static_cast<int>(count), count > 0 ? how_withheld(sources) : ""};
}

bool gpu_is_reachable(const std::string& pci_bus_id, const Sources& sources) {
  const Path gpus = sources.root / "proc/driver/nvidia/gpus";
  const Path information = gpus / pci_bus_id / "information";
  // A container lists only its own GPUs. Where none is listed, nothing speaks against this one.
  if (access(information.c_str(), R_OK) != 0) return entries_of(gpus).empty();
  const auto minor = proc_value(information, "Device Minor");
  return minor.empty() || access((sources.root / "dev" / ("nvidia" + minor)).c_str(), R_OK | W_OK) == 0;
}

}  // namespace hpinfer::telemetry

#include "telemetry/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstring>

namespace hpinfer::telemetry {
namespace {

// The few facts of NVML's binary interface that are needed, so that a build needs no nvml.h.
constexpr int sm_clock = 1;
constexpr int memory_clock = 2;
constexpr int die_sensor = 0;
constexpr int corrected_errors = 0;
constexpr int uncorrected_errors = 1;
constexpr int volatile_counter = 0;
constexpr unsigned most_nvlinks = 36;
constexpr unsigned long long xid_event = 0x8;

constexpr int invalid_argument = 2;
constexpr int not_supported = 3;
constexpr int insufficient_size = 7;
constexpr int timeout = 10;
constexpr int function_not_found = 13;
constexpr int gpu_is_lost = 15;

constexpr unsigned retired_for_corrected_field = 29;
constexpr unsigned retired_for_uncorrected_field = 30;
constexpr unsigned retirement_pending_field = 31;
constexpr unsigned thermal_policy_field = 75;
constexpr unsigned instant_power_field = 186;
constexpr unsigned thermal_slowdown_field = 269;
constexpr unsigned hardware_thermal_slowdown_field = 270;
constexpr unsigned power_brake_field = 271;
constexpr unsigned module_scope = 1;
constexpr int unsigned_int_type = 1;
constexpr int unsigned_long_type = 2;
constexpr int unsigned_long_long_type = 3;

struct FieldValue {
  unsigned field = 0;
  unsigned scope = 0;
  long long timestamp = 0;
  long long latency = 0;
  int type = 0;
  int status = 0;
  unsigned long long value = 0;  // a union
};
static_assert(sizeof(FieldValue) == 40);

struct EventData {
  void* device = nullptr;
  unsigned long long type = 0;
  unsigned long long data = 0;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

constexpr double milli = 1e-3;
constexpr double nano = 1e-9;

}  // namespace

std::string NvmlGpu::explain(const char* function, int status) const {
  if (status == function_not_found) return fmt::format("this driver's NVML lacks {}", function);
  const auto text = reinterpret_cast<const char* (*)(int)>(dlsym(library_.get(), "nvmlErrorString"));
  return fmt::format("{}: {}", function, text != nullptr ? text(status) : fmt::format("error {}", status));
}

template <class... Arguments>
int NvmlGpu::invoke(const char* function, Arguments... arguments) const {
  const auto entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_.get(), function));
  const int status = entry != nullptr ? entry(arguments...) : function_not_found;
  if (status == gpu_is_lost) lost_ = true;
  return status;
}

template <class... Arguments>
std::string NvmlGpu::call(const char* function, Arguments... arguments) const {
  if (!problem_.empty()) return problem_;
  const int status = invoke(function, arguments...);
  return status == 0 ? std::string() : explain(function, status);
}

template <class Number, class... Selectors>
Reading NvmlGpu::query(const char* function, Selectors... selectors) const {
  Number answer = 0;
  auto problem = call(function, device_, selectors..., &answer);
  if (!problem.empty()) return {std::nullopt, std::move(problem)};
  return {static_cast<double>(answer), {}};
}

NvmlGpu::NvmlGpu(const std::string& library, const std::string& pci_bus_id)
    : library_(dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
  if (!library_) problem_ = fmt::format("cannot load NVML: {}", dlerror());
  problem_ = call("nvmlInit_v2");
  initialised_ = problem_.empty();
  problem_ = call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &device_);
}

NvmlGpu::~NvmlGpu() {
  problem_.clear();
  if (events_ != nullptr) call("nvmlEventSetFree", events_);
  if (initialised_) call("nvmlShutdown");
}

Reading NvmlGpu::energy_j() const {
  return query<unsigned long long>("nvmlDeviceGetTotalEnergyConsumption").times(milli);
}

Reading NvmlGpu::power_w() const { return query<unsigned>("nvmlDeviceGetPowerUsage").times(milli); }

Reading NvmlGpu::field(unsigned id, unsigned scope) const {
  constexpr const char* function = "nvmlDeviceGetFieldValues";
  FieldValue answer{.field = id, .scope = scope};
  auto problem = call(function, device_, 1, &answer);
  if (!problem.empty()) return {std::nullopt, std::move(problem)};
  if (answer.status != 0) return {std::nullopt, explain(function, answer.status)};
  if (answer.type == unsigned_long_type || answer.type == unsigned_long_long_type)
    return {static_cast<double>(answer.value), {}};
  if (answer.type != unsigned_int_type)
    return {std::nullopt, fmt::format("NVML gives field {} in an unknown type", id)};
  unsigned narrow = 0;
  std::memcpy(&narrow, &answer.value, sizeof narrow);
  return {narrow, {}};
}

Reading NvmlGpu::module_power_w() const { return field(instant_power_field, module_scope).times(milli); }

Reading NvmlGpu::power_limit_w() const {
  return query<unsigned>("nvmlDeviceGetEnforcedPowerLimit").times(milli);
}

Reading NvmlGpu::default_power_limit_w() const {
  return query<unsigned>("nvmlDeviceGetPowerManagementDefaultLimit").times(milli);
}

Reading NvmlGpu::core_clock_mhz() const { return query<unsigned>("nvmlDeviceGetClockInfo", sm_clock); }
Reading NvmlGpu::memory_clock_mhz() const { return query<unsigned>("nvmlDeviceGetClockInfo", memory_clock); }
Reading NvmlGpu::max_core_clock_mhz() const { return query<unsigned>("nvmlDeviceGetMaxClockInfo", sm_clock); }
Reading NvmlGpu::max_memory_clock_mhz() const {
  return query<unsigned>("nvmlDeviceGetMaxClockInfo", memory_clock);
}
Reading NvmlGpu::temperature_c() const { return query<unsigned>("nvmlDeviceGetTemperature", die_sensor); }

Reading NvmlGpu::throttle_bits() const {
  const Reading bits = query<unsigned long long>("nvmlDeviceGetCurrentClocksEventReasons");
  // Older drivers know only this name.
  return bits.value ? bits : query<unsigned long long>("nvmlDeviceGetCurrentClocksThrottleReasons");
}

std::optional<std::int64_t> NvmlGpu::throttle_reasons() const { return throttle_bits().value; }

bool NvmlGpu::is_partitioned() const {
  unsigned current = 0;
  unsigned pending = 0;
  return call("nvmlDeviceGetMigMode", device_, &current, &pending).empty() && current != 0;
}

std::optional<int> NvmlGpu::processes() const {
  if (!problem_.empty()) return std::nullopt;
  unsigned count = 0;
  void* const no_list = nullptr;
  const int status = invoke("nvmlDeviceGetComputeRunningProcesses_v3", device_, &count, no_list);
  return status == 0 || status == insufficient_size ? std::optional<int>(count) : std::nullopt;
}

std::string NvmlGpu::driver() const {
  constexpr unsigned capacity = 80;
  std::array<char, capacity> version{};
  return call("nvmlSystemGetDriverVersion", version.data(), capacity).empty() ? version.data() : "";
}

Reading NvmlGpu::memory_bus_bits() const { return query<unsigned>("nvmlDeviceGetMemoryBusWidth"); }

std::optional<bool> NvmlGpu::ecc_enabled() const {
  int current = 0;
  int pending = 0;
  if (!call("nvmlDeviceGetEccMode", device_, &current, &pending).empty()) return std::nullopt;
  return current != 0;
}

Reading NvmlGpu::ecc_corrected() const {
  return query<unsigned long long>("nvmlDeviceGetTotalEccErrors", corrected_errors, volatile_counter);
}

Reading NvmlGpu::ecc_uncorrected() const {
  return query<unsigned long long>("nvmlDeviceGetTotalEccErrors", uncorrected_errors, volatile_counter);
}

Reading NvmlGpu::thermal_slowdown_s() const {
  const Reading time = field(thermal_slowdown_field);
  return (time.value ? time : field(thermal_policy_field)).times(nano);
}

Reading NvmlGpu::hardware_thermal_slowdown_s() const {
  return field(hardware_thermal_slowdown_field).times(nano);
}

Reading NvmlGpu::power_brake_s() const { return field(power_brake_field).times(nano); }

Remapping NvmlGpu::remapping() const {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  auto problem = call("nvmlDeviceGetRemappedRows", device_, &corrected, &uncorrected, &pending, &failed);
  if (problem.empty()) return {{corrected + uncorrected, {}}, pending != 0, failed != 0};
  const auto for_corrected = field(retired_for_corrected_field).value;
  const auto for_uncorrected = field(retired_for_uncorrected_field).value;
  const auto waiting = field(retirement_pending_field).value;
  if (!for_corrected || !for_uncorrected || !waiting) return {{std::nullopt, std::move(problem)}};
  return {{*for_corrected + *for_uncorrected, {}}, *waiting != 0};
}

Reading NvmlGpu::pcie_replays() const { return query<unsigned>("nvmlDeviceGetPcieReplayCounter"); }
Reading NvmlGpu::pcie_lanes() const { return query<unsigned>("nvmlDeviceGetCurrPcieLinkWidth"); }
Reading NvmlGpu::pcie_max_lanes() const { return query<unsigned>("nvmlDeviceGetMaxPcieLinkWidth"); }
Reading NvmlGpu::pcie_generation() const { return query<unsigned>("nvmlDeviceGetCurrPcieLinkGeneration"); }
Reading NvmlGpu::pcie_max_generation() const { return query<unsigned>("nvmlDeviceGetMaxPcieLinkGeneration"); }

Nvlinks NvmlGpu::nvlinks() const {
  constexpr const char* function = "nvmlDeviceGetNvLinkState";
  if (!problem_.empty()) return {.problem = problem_};
  Nvlinks links;
  for (unsigned link = 0; link < most_nvlinks; ++link) {
    int active = 0;
    const int status = invoke(function, device_, link, &active);
    // Drivers answer either way for a link that the GPU does not have.
    if (status == not_supported || status == invalid_argument) continue;
    if (status != 0) return {.problem = explain(function, status)};
    ++links.present;
    if (active != 0) ++links.up;
  }
  return links;
}

Xids NvmlGpu::new_xids() {
  if (!listening_problem_) {
    listening_problem_ = call("nvmlEventSetCreate", &events_);
    if (listening_problem_->empty())
      listening_problem_ = call("nvmlDeviceRegisterEvents", device_, xid_event, events_);
  }
  Xids xids{.problem = *listening_problem_};
  // A failing GPU can raise events as fast as they are taken.
  constexpr int most_at_once = 1000;
  constexpr const char* function = "nvmlEventSetWait_v2";
  for (int taken = 0; taken < most_at_once && xids.problem.empty(); ++taken) {
    EventData event;
    const int status = invoke(function, events_, &event, 0U);
    if (status == timeout) break;
    if (status != 0) {
      xids.problem = explain(function, status);
    } else if (event.type == xid_event) {
      xids.numbers.push_back(static_cast<int>(event.data));
    }
  }
  return xids;
}

}  // namespace hpinfer::telemetry

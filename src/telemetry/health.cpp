#include "telemetry/health.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "telemetry/inventory.hpp"

namespace hpinfer::telemetry {
namespace {

using Seconds = std::chrono::duration<double>;

/// Those that name a process or a log may differ between healthy ranks.
bool is_per_process(const Property& setting) {
  const std::string& name = setting.name;
  return name == "NCCL_HOSTID" || name == "NCCL_COMM_ID" || name.starts_with("NCCL_DEBUG") ||
         name.ends_with("_DUMP_FILE");
}

std::string as_lines(const std::vector<Property>& properties) {
  std::string lines;
  for (const auto& [name, value] : properties)
    lines += fmt::format("{}{}={}", lines.empty() ? "" : "\n", name, value.substr(0, value.find('\n')));
  return lines;
}

/// The module has had several names. Empty where the kernel's modules are hidden.
std::optional<bool> has_peer_memory(const Sources& sources) {
  constexpr auto versions = std::to_array<std::string_view>(
      {"sys/module/nvidia_peermem/version", "sys/kernel/mm/memory_peers/nvidia-peermem/version",
       "sys/kernel/mm/memory_peers/nv_mem/version", "sys/kernel/mm/memory_peers/nv_mem_nc/version"});
  std::error_code hidden;
  const auto exists = [&](std::string_view file) {
    return std::filesystem::exists(sources.root / file, hidden);
  };
  if (std::ranges::any_of(versions, exists)) return true;
  return exists("sys/module/nvidia") ? std::optional(false) : std::nullopt;
}

}  // namespace

HealthWatch::HealthWatch(const HealthSetup& setup)
    : software_{.rank = setup.rank, .libraries = as_lines(setup.libraries)} {
  if (!setup.pci_bus_id.empty()) {
    software_.peer_memory = has_peer_memory(setup.sources);
    if (setup.accounts_for_gpu) gpu_.emplace(setup.rank, setup.pci_bus_id, setup.sources);
  }
  if (setup.reads_node) ports_.emplace(setup.rank, setup.sources);
  if (setup.uses_nccl) {
    auto settings = nccl_settings(setup.sources);
    nccl_.emplace(settings);
    std::erase_if(settings, is_per_process);
    software_.nccl_settings = as_lines(settings);
  }
  if (gpu_ || nccl_)
    thread_ = std::jthread(
        [this, period_s = setup.period_s](const std::stop_token& stop) { sample_until(stop, period_s); });
}

records::Health HealthWatch::read() {
  const std::scoped_lock lock(mutex_);
  records::Health health{.software = {software_}};
  if (gpu_) health.gpus.push_back(gpu_->read(elapsed_s()));
  if (ports_) health.ports = ports_->read(elapsed_s());
  if (nccl_) nccl_->describe(health.software.front());
  return health;
}

double HealthWatch::elapsed_s() const { return Seconds(std::chrono::steady_clock::now() - start_).count(); }

void HealthWatch::sample_until(const std::stop_token& stop, double period_s) {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, stop, Seconds(period_s), [&] { return stop.stop_requested(); })) {
    if (nccl_) nccl_->relay();
    if (gpu_) gpu_->sample(elapsed_s());
  }
}

}  // namespace hpinfer::telemetry

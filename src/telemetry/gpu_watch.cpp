#include "telemetry/gpu_watch.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace hpinfer::telemetry {
namespace {

template <class Number>
void keep_highest(std::optional<Number>& kept, std::optional<double> seen) {
  if (seen && (!kept || *seen > *kept)) kept = seen;
}

bool is_busy(const Reading& reasons) {
  return reasons.value && (static_cast<std::uint64_t>(*reasons.value) & throttle::idle) == 0;
}

}  // namespace

GpuWatch::GpuWatch(int rank, const std::string& pci_bus_id, const Sources& sources)
    : gpu_(sources.nvml_library, pci_bus_id), row_{.rank = rank, .ecc_enabled = gpu_.ecc_enabled()} {
  // A device's entry is a link into the folder of the bridge above it.
  const auto slot = read_number(sources.root / "sys/bus/pci/devices" / pci_bus_id / "../max_link_width");
  if (slot.value > 0) row_.pcie_slot_lanes = slot.value;
  sample_xids();
  read_counters();
  row_.nvlinks_up_before = row_.nvlinks_up;
}

void GpuWatch::sample(double time_s) {
  const Reading reasons = gpu_.throttle_bits();
  row_.slowdown_note = reasons.problem;
  if (reasons.value) sample_slowdown(static_cast<std::uint64_t>(*reasons.value), time_s - sampled_until_s_);
  sampled_until_s_ = time_s;
  keep_highest(row_.max_temperature_c, gpu_.temperature_c().value);
  sample_pcie(is_busy(reasons));
  sample_xids();
}

void GpuWatch::sample_slowdown(std::uint64_t reasons, double interval_s) {
  if ((reasons & throttle::thermal) != 0) thermal_.sampled_s += interval_s;
  if ((reasons & throttle::hardware_thermal) != 0) hardware_thermal_.sampled_s += interval_s;
  if ((reasons & throttle::power_brake) != 0) power_brake_.sampled_s += interval_s;
  // The bit alone also shows for a moment whenever the clocks change, so it counts only if it lasts.
  const bool bare = (reasons & (throttle::hardware | throttle::hardware_thermal | throttle::power_brake)) ==
                    throttle::hardware;
  if (bare && bare_slowdown_before_) hardware_.sampled_s += interval_s;
  bare_slowdown_before_ = bare;
}

void GpuWatch::sample_pcie(bool was_busy) {
  const Reading lanes = gpu_.pcie_lanes();
  row_.pcie_note = lanes.problem;
  keep_highest(row_.pcie_generation, gpu_.pcie_generation().value);
  if (!lanes.value) return;
  // An idle link may narrow to save power.
  if (was_busy && is_busy(gpu_.throttle_bits())) {
    if (!row_.pcie_under_load || lanes.value < row_.pcie_lanes) row_.pcie_lanes = lanes.value;
    row_.pcie_under_load = true;
  } else if (!row_.pcie_under_load) {
    keep_highest(row_.pcie_lanes, lanes.value);
  }
}

void GpuWatch::sample_xids() {
  const Xids fresh = gpu_.new_xids();
  xid_events_ += std::ssize(fresh.numbers);
  xids_.insert(fresh.numbers.begin(), fresh.numbers.end());
  row_.xid_note = fresh.problem;
}

void GpuWatch::read_nvlinks() {
  if (gpu_.is_partitioned()) {
    row_.nvlink_note = "MIG turns NVLink off";
    return;
  }
  const Nvlinks links = gpu_.nvlinks();
  row_.nvlink_note = links.problem;
  if (!links.problem.empty()) return;
  keep_highest(row_.nvlinks, links.present);
  row_.nvlinks_up = std::min(links.up, row_.nvlinks_up.value_or(links.up));
}

void GpuWatch::read_counters() {
  corrected_.add(gpu_.ecc_corrected());
  uncorrected_.add(gpu_.ecc_uncorrected());
  thermal_.counted_s.add(gpu_.thermal_slowdown_s());
  hardware_thermal_.counted_s.add(gpu_.hardware_thermal_slowdown_s());
  power_brake_.counted_s.add(gpu_.power_brake_s());
  replays_.add(gpu_.pcie_replays());
  const Remapping remapping = gpu_.remapping();
  remapped_.add(remapping.rows);
  if (remapping.rows.value) {
    row_.remap_pending = remapping.pending;
    row_.remap_failed = remapping.failed;
  }
  read_nvlinks();
}

records::GpuHealth GpuWatch::read(double time_s) {
  sample(time_s);
  read_counters();
  const Reading max_lanes = gpu_.pcie_max_lanes();
  keep_highest(row_.pcie_max_lanes, max_lanes.value);
  keep_highest(row_.pcie_max_generation, gpu_.pcie_max_generation().value);

  records::GpuHealth row = row_;
  row.watched_s = time_s;
  row.lost = gpu_.lost();
  row.ecc_corrected = corrected_.grown();
  row.ecc_uncorrected = uncorrected_.grown();
  row.ecc_corrected_before = corrected_.first();
  row.ecc_uncorrected_before = uncorrected_.first();
  row.ecc_note = uncorrected_.problem().empty() ? corrected_.problem() : uncorrected_.problem();
  row.remapped_rows = remapped_.grown();
  row.remapped_rows_before = remapped_.first();
  row.remap_note = remapped_.problem();
  if (row.xid_note.empty() || xid_events_ > 0) row.xid_events = xid_events_;
  row.xids = fmt::format("{}", fmt::join(xids_, " "));
  const auto seconds = [&](const Slowdown& slowdown) {
    std::optional<double> longest = slowdown.counted_s.grown();
    if (row.slowdown_note.empty() || slowdown.sampled_s > 0) keep_highest(longest, slowdown.sampled_s);
    return longest;
  };
  row.thermal_slowdown_s = seconds(thermal_);
  row.hardware_thermal_slowdown_s = seconds(hardware_thermal_);
  row.power_brake_s = seconds(power_brake_);
  row.hardware_slowdown_s = seconds(hardware_);
  row.pcie_replays = replays_.grown();
  if (row.pcie_note.empty()) row.pcie_note = max_lanes.value ? replays_.problem() : max_lanes.problem;
  return row;
}

}  // namespace hpinfer::telemetry

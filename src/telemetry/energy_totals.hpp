#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "records/result.hpp"

namespace hpinfer::telemetry {

struct EnergySummary {
  std::vector<records::EnergyTotal> totals;  ///< in the order gpu-board, gpu-module, node, cpu-package
  std::vector<std::string> notes;  ///< why a scope has no total, or what qualifies it; one for each at most
};

/// Adds up all ranks' readings, once per physical device and scope by scope.
/// `ranks`, indexed by rank, gives the `node` and `pci_bus_id` of each: the devices that a total must cover.
EnergySummary total_energy(std::span<const records::EnergyReading> readings, std::span<const RankInfo> ranks,
                           std::int64_t samples);

}  // namespace hpinfer::telemetry

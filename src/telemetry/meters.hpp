// Finding the energy meters.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "telemetry/nvml.hpp"
#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

inline constexpr std::string_view gpu_board = "gpu-board";
inline constexpr std::string_view gpu_module = "gpu-module";
inline constexpr std::string_view whole_node = "node";
inline constexpr std::string_view cpu_package = "cpu-package";
/// The first that has a figure makes the headline.
inline constexpr std::array scopes{gpu_board, gpu_module, whole_node, cpu_package};

constexpr bool is_gpu_scope(std::string_view scope) { return scope == gpu_board || scope == gpu_module; }

/// One with neither `joules` nor `watts` stands for a meter that is missing, and its note says why.
struct Meter {
  std::string_view scope;
  std::string name;
  std::string device;
  std::function<Reading()> joules;  ///< a counter; preferred for energy
  std::function<Reading()> watts;
  double wrap_j = 0;             ///< where the counter returns to zero; 0 if it never does
  double shortest_window_s = 1;  ///< ten steps of a counter that advances at 10 Hz
  std::string note;

  [[nodiscard]] bool works() const { return joules || watts; }
};

/// The board's meter, working or not, and the module's where there is one. They must not outlive `gpu`.
std::vector<Meter> gpu_meters(const NvmlGpu& gpu, const std::string& pci_bus_id, const Sources& sources);

/// The meters of the whole node, then those of its CPU packages; at least one of each, working or not.
std::vector<Meter> node_meters(const Sources& sources);

}  // namespace hpinfer::telemetry

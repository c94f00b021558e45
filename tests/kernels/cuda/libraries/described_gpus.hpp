// GPUs that cuDNN can plan for without one, and the models' problems to ask it about.
#pragma once

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "kernels/cuda/libraries.hpp"
#include "models/graph.hpp"
#include "models/model.hpp"
#include "models/precision.hpp"

namespace hpinfer::kernels::cuda {

struct Gpu {
  const char* name;
  int compute_capability;
  int multiprocessors;
  int shared_kib;  ///< the most that a block can opt in to
  int l2_mib;
  int clock_mhz;
  int memory_clock_mhz;
  int memory_bus_bits;
  int threads_per_multiprocessor = 2048;
  int blocks_per_multiprocessor = 32;

  [[nodiscard]] std::unique_ptr<Cudnn> open() const {
    return open_cudnn(compute_capability,
                      fmt::format(R"({{
        "deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {},
        "l2CacheSize": {}, "smClockRateKHz": {}, "memClockRateKHz": {}, "memoryBusWidth": {},
        "totalGlobalMem": 85000000000, "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
        "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
        "warpSize": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": {}, "maxCtasPerSM": {},
        "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1,
        "driverVer": 13000, "isTccDriver": 0, "cudaDeviceId": 0, "pciDeviceId": 0}})",
                                  name, 10 * compute_capability, multiprocessors, shared_kib * 1024,
                                  l2_mib * 1024 * 1024, 1000 * clock_mhz, 1000 * memory_clock_mhz,
                                  memory_bus_bits, threads_per_multiprocessor, blocks_per_multiprocessor));
  }
};

constexpr Gpu h100{"NVIDIA H100 80GB HBM3", 90, 132, 227, 50, 1980, 2619, 5120};
constexpr Gpu b200{"NVIDIA B200", 100, 148, 227, 126, 1965, 3996, 7680};
constexpr Gpu a100{"NVIDIA A100-SXM4-80GB", 80, 108, 163, 40, 1410, 1593, 5120};
constexpr Gpu l40s{"NVIDIA L40S", 89, 142, 99, 96, 2520, 9001, 384, 1536, 24};
constexpr Gpu rtx_pro_6000{
    "NVIDIA RTX PRO 6000 Blackwell Server Edition", 120, 188, 99, 128, 2430, 12'481, 512, 1536, 24};

/// The distinct convolutions and linear layers of a model in `precision`, without its head.
inline std::vector<ConvProblem> products_of(const std::string& model, DataType precision,
                                            const Shape& shape) {
  models::Precision calibrated(precision, DataType::fp16);
  const models::Graph graph = in_precision(models::open_model({.model = model})->graph(), calibrated);
  std::map<std::string, ConvProblem> problems;
  for (const models::Node& node : graph.nodes) {
    const auto add = [&](const auto& op) {
      const ConvProblem problem = problem_of(op, node.formats, shape);
      problems.emplace(problem.key(), problem);
    };
    if (const auto* stem = std::get_if<ImageConv>(&node.op)) add(folded(*stem, precision));
    if (const auto* conv = std::get_if<Conv>(&node.op)) add(*conv);
    if (const auto* linear = std::get_if<Linear>(&node.op); linear != nullptr && !linear->fp32_output)
      add(*linear);
  }
  const auto values = problems | std::views::values;
  return {values.begin(), values.end()};
}

}  // namespace hpinfer::kernels::cuda

// The emulated GPUs of this process's node.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

namespace emulator {

inline constexpr std::size_t gpu_bytes = std::size_t{1536} << 20U;

/// A program whose ranks run on made-up nodes sets this.
inline std::function<int()> node = [] { return 0; };

/// EMULATED_GPUS, or 1.
int gpu_count();
/// Of the calling thread.
int current_device();

}  // namespace emulator

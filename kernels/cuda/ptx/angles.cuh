// The special function unit's sine and cosine. The tests have a file of this name for the CPU.
#pragma once

#include <array>

namespace hpinfer::kernels::cuda {

/// To within 1e-6, for an angle between minus pi and pi.
__device__ inline std::array<float, 2> quick_sine_and_cosine(float angle) {
  return {__sinf(angle), __cosf(angle)};
}

}  // namespace hpinfer::kernels::cuda

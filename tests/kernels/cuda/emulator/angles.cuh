// Stands in for kernels/cuda/ptx/angles.cuh.
#pragma once

#include "instructions.cuh"

namespace hpinfer::kernels::cuda {

/// A GPU loses accuracy beyond half a turn. This loses all of it, so that a test sees it.
inline std::array<float, 2> quick_sine_and_cosine(float angle) {
  if (fabsf(angle) > 3.2F) return {NAN, NAN};
  return {sinf(angle), cosf(angle)};
}

}  // namespace hpinfer::kernels::cuda

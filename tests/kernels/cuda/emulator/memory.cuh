// Stands in for kernels/cuda/ptx/memory.cuh.
#pragma once

#include "instructions.cuh"

namespace hpinfer::kernels::cuda {

inline uint4 load_shared(Shared from) {
  uint4 bits;
  std::memcpy(&bits, emulator::shared_chunk(from), sizeof(bits));
  return bits;
}

inline void store_shared(Shared to, const uint4& bits) {
  std::memcpy(emulator::shared_chunk(to), &bits, sizeof(bits));
}

/// It reads, so that a sanitizer sees an address outside the tensor.
inline void prefetch_line(const void* from) {
  [[maybe_unused]] const char byte = *static_cast<const volatile char*>(from);
}

}  // namespace hpinfer::kernels::cuda

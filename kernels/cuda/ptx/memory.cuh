// Plain accesses to dynamic shared memory, and hints to the L2 cache. The tests have a file of this name for
// the CPU.
#pragma once

#include <instructions.cuh>

namespace hpinfer::kernels::cuda {

__device__ inline uint4 load_shared(Shared from) {
  uint4 bits;
  asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "r"(from)
               : "memory");
  return bits;
}

__device__ inline void store_shared(Shared to, const uint4& bits) {
  asm volatile("st.shared.v4.u32 [%0], {%1,%2,%3,%4};" ::"r"(to), "r"(bits.x), "r"(bits.y), "r"(bits.z),
               "r"(bits.w)
               : "memory");
}

/// Begins to bring a line into the L2 cache, and takes no register meanwhile.
__device__ inline void prefetch_line(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

}  // namespace hpinfer::kernels::cuda

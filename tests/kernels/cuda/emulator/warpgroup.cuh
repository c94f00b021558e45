// Stands in for kernels/cuda/ptx/warpgroup.cuh. The products are taken at once.
#pragma once

#include "instructions.cuh"

namespace hpinfer::kernels::cuda {

constexpr bool compiling_warpgroups = true;

inline void publish_copies() {}
inline void begin_products() {}
inline void end_products() {}
template <int Latest = 0>
void await_products() {}
inline void pin(auto& /*sum*/) {}

/// The 128-byte swizzle takes bits 7 to 9 of an address into bits 4 to 6.
inline const void* swizzled_chunk(Shared first, unsigned row, unsigned chunk) {
  const Shared address = first + row * 128 + chunk * 16;
  return emulator::shared_chunk(address ^ (address / 128 % 8 * 16));
}

/// wgmma.mma_async.sync.aligned.m64nNk16, or k32 in 8 bits
template <DataType Type, std::size_t Tiles>
void warpgroup_multiply_add(Shared a, Shared b, std::array<std::array<SumOf<Type>, 4>, Tiles>& sums) {
  const unsigned lane = emulator::lane();
  for (unsigned i = 0; i < 4 * Tiles; ++i) {
    const unsigned row = threadIdx.x / 32 % 4 * 16 + lane / 4 + i % 4 / 2 * 8;
    const unsigned column = i / 4 * 8 + lane % 4 * 2 + i % 2;
    for (unsigned chunk = 0; chunk < 2; ++chunk)
      sums[i / 4][i % 4] += dot<Type>(swizzled_chunk(a, row, chunk), swizzled_chunk(b, column, chunk), 16);
  }
}

/// The same with `a` in registers, whose fragments are those of mma.sync.
template <DataType Type>
void warpgroup_multiply_add(const std::array<std::uint32_t, 4>& a, Shared b,
                            std::array<std::array<SumOf<Type>, 4>, 8>& sums) {
  const auto& offers = emulator::exchange({a[0], a[1], a[2], a[3]});
  const unsigned lane = emulator::lane();
  for (unsigned quarter = 0; quarter < 4; ++quarter) {
    std::array<std::uint32_t, 4> chunk{};
    for (unsigned word = 0; word < 4; ++word) chunk[word] = offers[lane / 4 * 4 + word][quarter];
    for (unsigned i = 0; i < 16; ++i) {
      const unsigned column = i / 2 * 8 + lane % 4 * 2 + i % 2;
      sums[i / 2][quarter % 2 * 2 + i % 2] += dot<Type>(&chunk, swizzled_chunk(b, column, quarter / 2), 16);
    }
  }
}

}  // namespace hpinfer::kernels::cuda

// The machine instructions that CUDA C++ has no words for. The tests have a file of this name for the CPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "kernels/device.hpp"

namespace hpinfer::kernels::cuda {

/// The architecture that is being compiled, as in 90 for sm_90.
#ifdef __CUDA_ARCH__
constexpr int architecture = __CUDA_ARCH__ / 10;
#else
constexpr int architecture = 0;
#endif

/// Whether code for an architecture has `multiply_add` in a type. For fp8 it takes CUDA 12.4.
constexpr bool has_mma(DataType type, int compiled_for) {
  if (type == DataType::fp8)
    return compiled_for >= 89 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204;
  return compiled_for >= (is_8_bit(type) ? 75 : 80);
}
constexpr bool compiling_mma(DataType type) { return has_mma(type, architecture); }

template <class T>
constexpr DataType type_of = std::is_same_v<T, __half> ? DataType::fp16 : DataType::bf16;

/// The GPU's wall clock, which does not follow its changing frequency.
__device__ inline std::int64_t wall_nanoseconds() {
  std::int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// A warp holds an 8 x 8 matrix as one pair of neighbours in each lane: in row lane / 4, from column
// lane % 4 * 2 on. A pair of 16-bit values is one word, with the first in its low half.

template <class T>
__device__ std::uint32_t pair_of(float first, float second) {
  std::uint32_t pair;
  if constexpr (std::is_same_v<T, __half>)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline std::uint32_t transposed(std::uint32_t matrix) {
  std::uint32_t result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
  return result;
}

/// Rounds to the nearest of E4M3, from beyond its range too. Before sm_89 nothing is in fp8.
__device__ inline std::uint32_t fp8_pair(float first, float second) {
  std::uint16_t pair = 0;
  if constexpr (architecture >= 89)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline std::array<float, 2> fp8_values(std::uint16_t pair) {
  std::array<float, 2> values{};
  if constexpr (architecture >= 89)
    asm("{ .reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 both, %2; mov.b32 {low, high}, both;"
        "cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(values[0]), "=f"(values[1])
        : "h"(pair));
  return values;
}

/// The same as a `pair_of` 16-bit values, which hold them exactly.
template <class T>
__device__ std::uint32_t widened_pair(std::uint16_t pair) {
  std::uint32_t both = 0;
  if constexpr (!std::is_same_v<T, __half>) {
    const auto values = fp8_values(pair);
    both = __byte_perm(__float_as_uint(values[0]), __float_as_uint(values[1]), 0x7632);
  } else if constexpr (architecture >= 89) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(both) : "h"(pair));
  }
  return both;
}

/// 2 to the power of x, to about two units in the last place.
__device__ inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <DataType Type>
using SumOf = std::conditional_t<Type == DataType::int8 || Type == DataType::uint8, std::int32_t, float>;

#define HPINFER_MMA(shape_and_types, sum)                                                                   \
  asm volatile("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                                     \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#define HPINFER_QUARTER_MMA(types)                                                        \
  asm volatile("mma.sync.aligned.m8n8k16.row.col." types " {%0,%1}, {%2}, {%3}, {%0,%1};" \
               : "+r"(sums[quarter % 2 * 2]), "+r"(sums[quarter % 2 * 2 + 1])             \
               : "r"(a[quarter]), "r"(b[quarter / 2]))

/// sums += a * transpose(b), on tensor cores. `a` is 16 rows of 32 bytes: its top left, bottom left, top
/// right and bottom right quarters. `b` is 8 such rows, in their `weight_type`: its left and right halves.
/// `sums` is 16 x 8: a pair of each half, top first.
template <DataType Type>
__device__ void multiply_add(const std::array<std::uint32_t, 4>& a, const std::array<std::uint32_t, 2>& b,
                             std::array<SumOf<Type>, 4>& sums) {
  if constexpr (Type == DataType::fp16) {
    HPINFER_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (Type == DataType::bf16) {
    HPINFER_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (Type == DataType::fp8) {
    HPINFER_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (architecture < 80) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      if constexpr (Type == DataType::int8)
        HPINFER_QUARTER_MMA("s32.s8.s8.s32");
      else
        HPINFER_QUARTER_MMA("s32.u8.s8.s32");
    }
  } else if constexpr (Type == DataType::int8) {
    HPINFER_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else {
    HPINFER_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
  }
}

/// An offset in a block's shared memory.
using Shared = std::uint32_t;

/// The start of `Geometry::shared_bytes`: a multiple of 1024 in a kernel that has no other shared memory.
__device__ inline Shared dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char dynamic_bytes[];
  return static_cast<Shared>(__cvta_generic_to_shared(dynamic_bytes));
}

template <class T>
__device__ T& in_shared(Shared place) {
  return *static_cast<T*>(__cvta_shared_to_generic(place));
}

/// Begins to copy 16 bytes, or to zero them unless `wanted`. `Again`: they are worth keeping in the L1 cache.
template <bool Again = false>
__device__ void begin_copy(Shared to, const void* from, bool wanted) {
  if constexpr (architecture < 80)
    *static_cast<uint4*>(__cvta_shared_to_generic(to)) = wanted ? *static_cast<const uint4*>(from) : uint4{};
  else if constexpr (Again)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
  else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
}

/// The copies that this thread has begun since the last call become a group.
__device__ inline void group_copies() {
  if constexpr (architecture >= 80) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all of this thread's groups but the `Latest`.
template <int Latest>
__device__ void await_copies() {
  if constexpr (architecture >= 80) asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
}

/// Four 8 x 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
template <bool Transposed = false>
__device__ std::array<std::uint32_t, 4> load_matrices(Shared row) {
  std::array<std::uint32_t, 4> m;
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  return m;
}

/// 16 bytes that no kernel changes and that are read once, and so need no room in the L1 cache.
__device__ inline uint4 load_once(const uint4* from) {
  uint4 bits;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(from));
  return bits;
}

/// A kernel that is launched with `Geometry::early` calls this before it touches what other kernels write,
/// and reads none of that as `__restrict__`. It also lets the next such kernel start.
__device__ inline void await_earlier_kernels() {
  if constexpr (architecture >= 90)
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}

}  // namespace hpinfer::kernels::cuda

// Hopper's matrix instructions, which four warps issue together and which read shared memory by themselves.
// The tests have a file of this name for the CPU.
#pragma once

#include <instructions.cuh>

namespace hpinfer::kernels::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool compiling_warpgroups = true;
#else
constexpr bool compiling_warpgroups = false;
#endif

/// Comes between a thread's copies to shared memory and the barrier after which warpgroups read them.
__device__ inline void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// These bracket a run of `warpgroup_multiply_add`, whose sums may be read after `await_products`.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all runs but the `Latest`.
template <int Latest = 0>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Latest) : "memory");
}

/// Keeps the compiler from moving a use of `sum` across a neighbouring bracket.
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
__device__ inline void pin(std::int32_t& sum) { asm volatile("" : "+r"(sum)::"memory"); }
__device__ inline void pin(std::uint32_t& factor) { asm volatile("" : "+r"(factor)::"memory"); }

/// Rows of 128 bytes, swizzled as in `swizzled`, with 1024 bytes from one group of eight to the next.
__device__ inline std::uint64_t describe_rows(Shared first) {
  constexpr std::uint64_t layout = (1ULL << 62U) | (64ULL << 32U) | (1ULL << 16U);
  return layout | ((first & 0x3FFFFU) >> 4U);
}

#define HPINFER_4(sum, i) sum(sums[i][0]), sum(sums[i][1]), sum(sums[i][2]), sum(sums[i][3])
#define HPINFER_16(sum, i) \
  HPINFER_4(sum, i), HPINFER_4(sum, i + 1), HPINFER_4(sum, i + 2), HPINFER_4(sum, i + 3)
#define HPINFER_FIRST_32                                                                                    \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%" \
  "28,%29,%30,%31"
#define HPINFER_SECOND_32                                                                                    \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57," \
  "%58,%59,%60,%61,%62,%63"
#define HPINFER_LAST_64                                                                            \
  "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,"               \
  "%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105," \
  "%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,"     \
  "%124,%125,%126,%127"
#define HPINFER_WGMMA(types, signs, sum)                                                                    \
  if constexpr (Tiles == 8)                                                                                 \
    asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n64" types       \
                 " {" HPINFER_FIRST_32 "}, %32, %33, add" signs "; }"                                       \
                 : HPINFER_16(sum, 0), HPINFER_16(sum, 4)                                                   \
                 : "l"(describe_rows(a)), "l"(describe_rows(b)));                                           \
  else if constexpr (Tiles == 16)                                                                           \
    asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n128" types      \
                 " {" HPINFER_FIRST_32 "," HPINFER_SECOND_32 "}, %64, %65, add" signs "; }"                 \
                 : HPINFER_16(sum, 0), HPINFER_16(sum, 4), HPINFER_16(sum, 8), HPINFER_16(sum, 12)          \
                 : "l"(describe_rows(a)), "l"(describe_rows(b)));                                           \
  else                                                                                                      \
    asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n256" types      \
                 " {" HPINFER_FIRST_32 "," HPINFER_SECOND_32 "," HPINFER_LAST_64 "}, %128, %129, add" signs \
                 "; }"                                                                                      \
                 : HPINFER_16(sum, 0), HPINFER_16(sum, 4), HPINFER_16(sum, 8), HPINFER_16(sum, 12),         \
                   HPINFER_16(sum, 16), HPINFER_16(sum, 20), HPINFER_16(sum, 24), HPINFER_16(sum, 28)       \
                 : "l"(describe_rows(a)), "l"(describe_rows(b)))

/// sums += a * transpose(b), of 32 bytes of each row. `a` has 64 rows, of which each warp gets the sums of
/// 16, and `b` has 8 * `Tiles`. The sums lie as those of `multiply_add`.
template <DataType Type, std::size_t Tiles>
__device__ void warpgroup_multiply_add(Shared a, Shared b,
                                       std::array<std::array<SumOf<Type>, 4>, Tiles>& sums) {
  static_assert(Tiles == 8 || Tiles == 16 || Tiles == 32);
  // In 16 bits, the two zeros say that neither factor is transposed.
  if constexpr (Type == DataType::fp16) {
    HPINFER_WGMMA("k16.f32.f16.f16", ", 1, 1, 0, 0", "+f");
  } else if constexpr (Type == DataType::bf16) {
    HPINFER_WGMMA("k16.f32.bf16.bf16", ", 1, 1, 0, 0", "+f");
  } else if constexpr (Type == DataType::fp8) {
    HPINFER_WGMMA("k32.f32.e4m3.e4m3", ", 1, 1", "+f");
  } else if constexpr (Type == DataType::int8) {
    HPINFER_WGMMA("k32.s32.s8.s8", "", "+r");
  } else {
    HPINFER_WGMMA("k32.s32.u8.s8", "", "+r");
  }
}

#define HPINFER_WGMMA_OF_REGISTERS(types, signs, sum)                                               \
  asm volatile("{ .reg .pred add; setp.eq.b32 add, 0, 0; wgmma.mma_async.sync.aligned.m64n64" types \
               " {" HPINFER_FIRST_32 "}, {%32,%33,%34,%35}, %36, add" signs "; }"                   \
               : HPINFER_16(sum, 0), HPINFER_16(sum, 4)                                             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(describe_rows(b)))

/// The same for 64 rows of `b`, where each warp holds its 16 rows of `a` as for `multiply_add`. They are
/// written before `begin_products`, and stay as they are until `await_products`.
template <DataType Type>
__device__ void warpgroup_multiply_add(const std::array<std::uint32_t, 4>& a, Shared b,
                                       std::array<std::array<SumOf<Type>, 4>, 8>& sums) {
  // A factor in registers cannot be transposed, so there is one zero.
  if constexpr (Type == DataType::fp16) {
    HPINFER_WGMMA_OF_REGISTERS("k16.f32.f16.f16", ", 1, 1, 0", "+f");
  } else if constexpr (Type == DataType::bf16) {
    HPINFER_WGMMA_OF_REGISTERS("k16.f32.bf16.bf16", ", 1, 1, 0", "+f");
  } else if constexpr (Type == DataType::fp8) {
    HPINFER_WGMMA_OF_REGISTERS("k32.f32.e4m3.e4m3", ", 1, 1", "+f");
  } else if constexpr (Type == DataType::int8) {
    HPINFER_WGMMA_OF_REGISTERS("k32.s32.s8.s8", "", "+r");
  } else {
    HPINFER_WGMMA_OF_REGISTERS("k32.s32.u8.s8", "", "+r");
  }
}

}  // namespace hpinfer::kernels::cuda

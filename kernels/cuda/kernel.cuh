// What our own kernels share. They keep to blocks, shared memory, barriers, shuffles and
// the files of ptx/, and are launched in plain C++, so that the tests can run the same source on a CPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <instructions.cuh>

#include "kernels/backend.hpp"
#include "kernels/cuda/check.hpp"
#include "kernels/cuda/switches.hpp"

namespace hpinfer::kernels::cuda {

constexpr int warp_size = 32;
constexpr unsigned whole_warp = 0xFFFFFFFFU;

template <class T>
constexpr T ceil_div(T count, std::type_identity_t<T> step) {
  return (count + step - 1) / step;
}

struct Geometry {
  dim3 grid;
  dim3 block;
  int shared_bytes = 0;
  /// The kernel may start while the one before it ends, and calls `await_earlier_kernels`. That hides the gap
  /// between them, which is much of a short kernel's time.
  bool early = false;

  [[nodiscard]] Geometry started_early() const { return {grid, block, shared_bytes, true}; }
};

/// For a kernel that steps through `items` by `grid_threads`.
inline Geometry striding(std::int64_t items) {
  constexpr int threads = 256;
  constexpr std::int64_t most_blocks = 1U << 16U;
  return {dim3(std::clamp<std::int64_t>(ceil_div(items, threads), 1, most_blocks)), dim3(threads)};
}

__device__ inline std::int64_t grid_thread() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline std::int64_t grid_threads() { return std::int64_t{gridDim.x} * blockDim.x; }

/// Whole warps, enough for one item each if `most` allows.
constexpr int threads_for(std::int64_t items, int most) {
  return std::clamp<std::int64_t>(ceil_div(items, warp_size) * warp_size, warp_size, most);
}

/// The grid is (rows, blocks of a row), with a thread for each of a row's items.
inline Geometry by_rows(int rows, int items, int most_threads) {
  const int threads = threads_for(items, most_threads);
  return {dim3(rows, ceil_div(items, threads)), dim3(threads)};
}

template <class Kernel>
cudaFuncAttributes attributes_of(Kernel kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  return attributes;
}

/// As in 90 for sm_90. It is that of the code and not the GPU's, which may run what was built for an older
/// one.
template <class Kernel>
int architecture_of(Kernel kernel) {
  return attributes_of(kernel).ptxVersion;
}

/// How many blocks with this much dynamic shared memory a multiprocessor of the current GPU has room for.
inline int blocks_that_fit(int shared_bytes) {
  constexpr int kept_for_a_block = 1024;
  int device = 0;
  int most = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "cudaDeviceGetAttribute");
  return (most + kept_for_a_block) / (shared_bytes + kept_for_a_block);
}

/// Graphs can hold such launches from CUDA 12.3 on.
inline bool may_start_early() {
  int driver = 0;
  int runtime = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
  return std::min(driver, runtime) >= 12030 && !is_disabled(Feature::early_starts);
}

template <class... Parameters>
void launch(const char* name, void (*kernel)(Parameters...), const Geometry& geometry, Stream& stream,
            std::type_identity_t<Parameters>... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = geometry.grid;
  config.blockDim = geometry.block;
  config.stream = static_cast<cudaStream_t>(stream.native());
  config.dynamicSmemBytes = geometry.shared_bytes;
  // The limit is the kernel's, so it must not fall below what a graph has captured.
  if (geometry.shared_bytes > attributes_of(kernel).maxDynamicSharedSizeBytes)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, geometry.shared_bytes),
          name);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  config.attrs = &early;
  config.numAttrs = geometry.early && architecture_of(kernel) >= 90 && may_start_early() ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/// Calls `use` with a value of the C++ type that the wide `type` stands for.
template <class Use>
void with_type(DataType type, const Use& use) {
  if (type == DataType::fp32)
    use(float{});
  else if (type == DataType::fp16)
    use(__half{});
  else
    use(__nv_bfloat16{});
}

/// The elements that a thread moves at once: 16 bytes in 16-bit precisions.
constexpr int pack_size = 8;
using Pack = std::array<float, pack_size>;

template <class T>
constexpr T packs_in(T elements) {
  return ceil_div(elements, pack_size);
}

template <class T>
struct StoredPack {
  static constexpr int vectors = sizeof(T) * pack_size / sizeof(uint4);
  std::array<uint4, vectors> bits;
};

template <class T, class Bits>
__device__ Pack unpack(const Bits& bits) {
  std::array<T, pack_size> elements;
  static_assert(sizeof(elements) == sizeof(bits));
  memcpy(static_cast<void*>(&elements), &bits, sizeof(bits));
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack[i] = static_cast<float>(elements[i]);
  return pack;
}

/// Reads no more than `left` elements; the rest are zeros. `aligned`: `from` is a multiple of 16 bytes.
template <class T>
__device__ Pack load_pack(const T* from, std::int64_t left, bool aligned) {
  if (aligned && left >= pack_size) {
    const StoredPack<T> stored = *reinterpret_cast<const StoredPack<T>*>(from);
    return unpack<T>(stored);
  }
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack[i] = i < left ? static_cast<float>(from[i]) : 0.0F;
  return pack;
}

/// Writes no more than `left` elements.
template <class T>
__device__ void store_pack(const Pack& pack, T* to, std::int64_t left, bool aligned) {
  std::array<T, pack_size> elements;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) elements[i] = static_cast<T>(pack[i]);
  if (aligned && left >= pack_size) {
    StoredPack<T> stored;
    memcpy(&stored, &elements, sizeof(stored));
    *reinterpret_cast<StoredPack<T>*>(to) = stored;
  } else {
#pragma unroll
    for (int i = 0; i < pack_size; ++i)
      if (i < left) to[i] = elements[i];
  }
}

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

/// Combines the values of each group of `Lanes` neighbouring threads, for all of them. The whole warp calls
/// it.
template <int Lanes = warp_size, class T, class Combine>
__device__ T lane_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
  return value;
}

template <int Lanes = warp_size, class T>
__device__ T lane_sum(T value) {
  return lane_reduce<Lanes>(value, std::plus{});
}

/// Combines the values over threadIdx.x, for all of those threads. A block that is wider than a warp has one
/// row of threads, and all of them call it.
template <class T, class Combine>
__device__ T row_reduce(T value, Combine combine, T neutral) {
  value = lane_reduce(value, combine);
  if (blockDim.x == warp_size) return value;
  __shared__ std::array<T, warp_size> warp_values;
  const unsigned lane = threadIdx.x % warp_size;
  if (lane == 0) warp_values[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = lane < blockDim.x / warp_size ? warp_values[lane] : neutral;
  __syncthreads();
  return lane_reduce(value, combine);
}

template <class T>
__device__ T row_sum(T value) {
  return row_reduce(value, std::plus{}, T{});
}

/// The last index from 0 to `last` at which the `rising` function does not exceed `limit`.
template <class Rising>
__device__ int last_up_to(int limit, int last, const Rising& rising) {
  int low = 0;
  while (low < last) {
    const int middle = (low + last + 1) / 2;
    if (rising(middle) <= limit)
      low = middle;
    else
      last = middle - 1;
  }
  return low;
}

/// The same for a whole warp, whose lanes share the indices so that all loads are in flight at once.
template <class Rising>
__device__ int last_up_to_together(int limit, int last, const Rising& rising) {
  int count = 0;
#pragma unroll 4
  for (int index = 1 + threadIdx.x % warp_size; index <= last; index += warp_size)
    count += rising(index) <= limit;
  return lane_sum(count);
}

/// Where 16 bytes lie in a tile whose rows have `row_bytes`, a multiple of 128. Those at one place in eight
/// neighbouring rows fall into different banks.
constexpr int swizzled(unsigned row, unsigned chunk, unsigned row_bytes = 128) {
  return row * row_bytes + (chunk ^ row % 8U) * 16;
}

/// `samples` for an unused row.
__device__ inline int sample_of_row(int row, const std::int32_t* starts, int samples) {
  return last_up_to(row, samples, [=](int sample) { return starts[sample]; });
}

}  // namespace hpinfer::kernels::cuda

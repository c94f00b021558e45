// Stands in for the part of CUDA C++ that our kernels use.
#pragma once

#include <math.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <thread>
#include <tuple>
#include <utility>

#include "cuda_runtime_api.h"
#include "tests/kernels/cuda/emulator/fibers.hpp"
#include "tests/kernels/cuda/emulator/shared_memory.hpp"
#include "tests/kernels/cuda/emulator/streams.hpp"

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static

using dim3 = emulator::Dim3;
inline const dim3& gridDim = emulator::grid_size;
inline const dim3& blockDim = emulator::block_size;
inline const dim3& blockIdx = emulator::block_index;
inline const dim3& threadIdx = emulator::thread_index;

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::array{low, high});
  return std::bit_cast<unsigned>(
      std::array{bytes[picks % 8], bytes[picks / 16 % 8], bytes[picks / 256 % 8], bytes[picks / 4096 % 8]});
}

inline unsigned __vmaxu4(unsigned a, unsigned b) {
  unsigned result = 0;
  for (unsigned mask = 0xFF; mask != 0; mask <<= 8U) result |= std::max(a & mask, b & mask);
  return result;
}

inline void __syncthreads() { emulator::block_barrier(); }
inline void __syncwarp() { emulator::exchange({}); }
inline void __nanosleep(unsigned nanoseconds) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T>
T atomicAdd(T* sum, T term) {
  return std::exchange(*sum, *sum + term);
}
inline void atomicXor(unsigned long long* sum, unsigned long long term) { *sum ^= term; }
inline float __fdividef(float dividend, float divisor) { return dividend / divisor; }

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  emulator::Offer offer{};
  std::memcpy(&offer, &value, sizeof(value));
  std::memcpy(&value, &emulator::exchange(offer)[emulator::lane() ^ distance], sizeof(value));
  return value;
}

template <class T>
T __shfl_up_sync(unsigned, T value, unsigned distance) {
  const unsigned lane = emulator::lane();
  return std::bit_cast<T>(
      emulator::exchange({std::bit_cast<std::uint32_t>(value)})[lane < distance ? lane : lane - distance][0]);
}

struct cudaFuncAttributes {
  int ptxVersion;
  int maxDynamicSharedSizeBytes;
};

/// By kernel.
inline std::map<const void*, int> shared_limits;

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel kernel) {
  *attributes = {90,
                 shared_limits.try_emplace(reinterpret_cast<const void*>(kernel), 48 << 10).first->second};
  return cudaSuccess;
}

enum { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaLaunchAttributeProgrammaticStreamSerialization };

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel kernel, int, std::size_t bytes) {
  shared_limits[reinterpret_cast<const void*>(kernel)] = bytes;
  return bytes <= emulator::most_shared_bytes ? cudaSuccess : cudaErrorInvalidConfiguration;
}

struct cudaLaunchAttribute {
  int id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim{1};
  dim3 blockDim{1};
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

namespace emulator {
inline std::atomic<int> early_launches = 0;
}

/// Refuses the geometries that a GPU would.
template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Parameters... arguments) {
  const dim3 grid = config->gridDim;
  const dim3 block = config->blockDim;
  const unsigned threads = block.x * block.y * block.z;
  if (threads == 0 || threads > 1024 || grid.x * grid.y * grid.z == 0 || grid.y > 65535 || grid.z > 65535)
    return cudaErrorInvalidConfiguration;
  if (std::cmp_greater(config->dynamicSmemBytes, shared_limits[reinterpret_cast<const void*>(kernel)]))
    return cudaErrorInvalidValue;
  const bool early = config->numAttrs > 0;
  if (early) ++emulator::early_launches;
  const std::tuple packed(arguments...);
  return emulator::launch(config->stream, std::as_bytes(std::span(&packed, 1)),
                          [=, bytes = config->dynamicSmemBytes] {
                            emulator::shared_memory.assign(bytes, emulator::poison);
                            emulator::run_grid(grid, block, [&] {
                              emulator::own_state() = {};
                              kernel(arguments...);
                              if (early && !emulator::own_state().awaited)
                                emulator::fault("a kernel that starts early did not wait");
                            });
                          });
}

// Dot products without tensor cores, in any type.
#pragma once

#include "kernels/cuda/bytes.cuh"

namespace hpinfer::kernels::cuda {

/// `T` is the type of the input, or a byte in 8 bits.
template <class T>
__device__ Pack load_factors(DataType type, const T* from, int left, bool aligned) {
  if constexpr (sizeof(T) == 1)
    return load_bytes(type, from, 0);
  else
    return load_pack(from, left, aligned);
}

/// This lane's share of the dot product.
template <class T>
__device__ float partial_dot(DataType type, const T* input, const T* weights, int count) {
  const bool aligned = count % pack_size == 0;
  float sum = 0;
#pragma unroll 1
  for (int i = threadIdx.x % warp_size * pack_size; i < count; i += warp_size * pack_size) {
    const Pack a = load_factors(type, input + i, count - i, aligned);
    const Pack b = load_factors(weight_type(type), weights + i, count - i, aligned);
#pragma unroll
    for (int j = 0; j < pack_size; ++j) sum += a[j] * b[j];
  }
  return sum;
}

}  // namespace hpinfer::kernels::cuda

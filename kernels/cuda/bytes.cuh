// 8-bit elements in kernels, and outputs that may be in 8 bits. Beside 8 bits, the wide type is fp16.
#pragma once

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/output.hpp"

namespace hpinfer::kernels::cuda {

template <DataType Type>
struct ByteType {};

/// Calls `use` with the `ByteType` of the 8-bit `type`.
template <class Use>
void with_byte_type(DataType type, const Use& use) {
  if (type == DataType::fp8)
    use(ByteType<DataType::fp8>{});
  else if (type == DataType::int8)
    use(ByteType<DataType::int8>{});
  else
    use(ByteType<DataType::uint8>{});
}

using Four = std::array<float, 4>;

/// Adding it to a float leaves the nearest integer in the low bits, faster than a conversion would.
constexpr float rounder = 0x1.8p23F;

/// Four elements as one word, the first in its lowest byte.
__device__ inline std::uint32_t word_of(DataType type, const Four& elements) {
  if (type == DataType::fp8)
    return __byte_perm(fp8_pair(elements[0], elements[1]), fp8_pair(elements[2], elements[3]), 0x5410);
  const float lowest = type == DataType::int8 ? -128 : 0;
  const auto bits = [&](int i) {
    return __float_as_uint(fminf(fmaxf(elements[i], lowest), lowest + 255) + rounder);
  };
  return __byte_perm(__byte_perm(bits(0), bits(1), 0x40), __byte_perm(bits(2), bits(3), 0x40), 0x5410);
}

__device__ inline Four elements_of(DataType type, std::uint32_t word) {
  if (type == DataType::fp8) {
    const auto low = fp8_values(word);
    const auto high = fp8_values(word >> 16U);
    return {low[0], low[1], high[0], high[1]};
  }
  const std::uint32_t shifted = type == DataType::int8 ? word ^ 0x80808080U : word;
  const float zero = type == DataType::int8 ? rounder + 128 : rounder;
  const auto element = [&](int i) {
    return __uint_as_float(__byte_perm(shifted, __float_as_uint(rounder), 0x7650 + i)) - zero;
  };
  return {element(0), element(1), element(2), element(3)};
}

/// `index` is a multiple of `pack_size`.
__device__ inline Pack load_bytes(DataType type, const void* tensor, std::int64_t index) {
  const uint2 words = static_cast<const uint2*>(tensor)[index / pack_size];
  const Four low = elements_of(type, words.x);
  const Four high = elements_of(type, words.y);
  return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
}

/// The elements of each value times `factor`.
__device__ inline uint2 bytes_of(const Pack& pack, float factor, DataType type) {
  const auto word = [&](int i) {
    return word_of(type,
                   {pack[i] * factor, pack[i + 1] * factor, pack[i + 2] * factor, pack[i + 3] * factor});
  };
  return {word(0), word(4)};
}

__device__ inline void store_bytes(const Pack& pack, float factor, DataType type, void* tensor,
                                   std::int64_t index) {
  static_cast<uint2*>(tensor)[index / pack_size] = bytes_of(pack, factor, type);
}

/// An element in fp8, for the templates that also take wide ones.
struct Fp8 {
  std::uint8_t bits;
};

template <class T>
constexpr bool is_fp8 = std::is_same_v<T, Fp8>;

/// As for wide elements, but `aligned` means a multiple of 8 bytes.
__device__ inline Pack load_pack(const Fp8* from, std::int64_t left, bool aligned) {
  if (aligned && left >= pack_size) return load_bytes(DataType::fp8, from, 0);
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack[i] = i < left ? fp8_values(from[i].bits)[0] : 0.0F;
  return pack;
}

__device__ inline void store_pack(const Pack& pack, Fp8* to, std::int64_t left, bool aligned) {
  if (aligned && left >= pack_size) {
    store_bytes(pack, 1, DataType::fp8, to, 0);
    return;
  }
#pragma unroll
  for (int i = 0; i < pack_size; ++i)
    if (i < left) to[i].bits = fp8_pair(pack[i], 0);
}

/// Eight fp8 elements in the 16-bit type `T`.
template <class T>
__device__ uint4 widened_pack(std::uint32_t low, std::uint32_t high) {
  return {widened_pair<T>(low), widened_pair<T>(low >> 16U), widened_pair<T>(high),
          widened_pair<T>(high >> 16U)};
}

/// The `scale_for` the largest magnitude in a row of whole packs. The whole block calls it.
__device__ inline float scale_for_row(const __half* row, int width, DataType type) {
  float largest = 0;
  for (int column = threadIdx.x * pack_size; column < width; column += blockDim.x * pack_size) {
    const Pack pack = load_pack(row + column, pack_size, true);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) largest = fmaxf(largest, fabsf(pack[i]));
  }
  const float scale = row_reduce(largest, Larger{}, 0.0F) / largest_element(type);
  constexpr std::uint32_t exponent = 0x7F800000U;
  constexpr std::uint32_t fraction = 0x007FFFFFU;
  const std::uint32_t bits = __float_as_uint(scale);
  if (bits <= fraction || bits >= exponent) return 1;
  return type == DataType::fp8 ? __uint_as_float((bits + fraction) & exponent) : scale;
}

// One element of any type, where speed is of no account.

__device__ inline float load_element(DataType type, const void* tensor, std::int64_t index) {
  if (is_8_bit(type)) return elements_of(type, static_cast<const std::uint8_t*>(tensor)[index])[0];
  if (type == DataType::fp32) return static_cast<const float*>(tensor)[index];
  return type == DataType::fp16 ? static_cast<float>(static_cast<const __half*>(tensor)[index])
                                : static_cast<float>(static_cast<const __nv_bfloat16*>(tensor)[index]);
}

__device__ inline void store_element(float element, DataType type, void* tensor, std::int64_t index) {
  if (is_8_bit(type))
    static_cast<std::uint8_t*>(tensor)[index] = word_of(type, {element});
  else if (type == DataType::fp32)
    static_cast<float*>(tensor)[index] = element;
  else if (type == DataType::fp16)
    static_cast<__half*>(tensor)[index] = static_cast<__half>(element);
  else
    static_cast<__nv_bfloat16*>(tensor)[index] = static_cast<__nv_bfloat16>(element);
}

/// Writes a pack of values to an op's output, and to its wide copy if it has one. `T` is the wide type;
/// `left` and `aligned` are those of `store_pack`.
template <class T>
__device__ void store_output(const Pack& pack, const Output& output, std::int64_t index,
                             std::int64_t left = pack_size, bool aligned = true) {
  if constexpr (std::is_same_v<T, __half>) {
    if (output.narrow) store_bytes(pack, output.factor, output.narrow_type, output.narrow, index);
  }
  if (output.wide) store_pack(pack, static_cast<T*>(output.wide) + index, left, aligned);
}

}  // namespace hpinfer::kernels::cuda

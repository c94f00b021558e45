// Stands in for kernels/cuda/ptx/instructions.cuh, with the fragment layouts of NVIDIA's PTX manual.
#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

#include "cuda_bf16.h"
#include "cuda_runtime.h"

namespace hpinfer::kernels::cuda {

constexpr bool has_mma(DataType, int) { return true; }
constexpr bool compiling_mma(DataType) { return true; }

template <class T>
constexpr DataType type_of = std::is_same_v<T, __half> ? DataType::fp16 : DataType::bf16;

inline std::int64_t wall_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Of the 8 x 8 matrix that is spread over one word of each lane's offer.
inline std::uint16_t matrix_element(const emulator::Offers& offers, int word, unsigned row, unsigned column) {
  return offers[row * 4 + column / 2][word] >> (column % 2 * 16);
}

template <class T>
std::uint32_t pair_of(float first, float second) {
  return T(first).bits | (std::uint32_t{T(second).bits} << 16U);
}

inline std::uint32_t transposed(std::uint32_t matrix) {
  const auto& offers = emulator::exchange({matrix});
  const unsigned row = emulator::lane() / 4;
  const unsigned column = emulator::lane() % 4 * 2;
  return matrix_element(offers, 0, column, row) |
         (std::uint32_t{matrix_element(offers, 0, column + 1, row)} << 16U);
}

inline std::uint32_t fp8_pair(float first, float second) {
  std::uint32_t pair = 0;
  narrow(std::array{first, second}, DataType::fp8, &pair);
  return pair;
}

inline std::array<float, 2> fp8_values(std::uint16_t pair) {
  std::array<float, 2> values{};
  widen(&pair, DataType::fp8, values);
  return values;
}

template <class T>
std::uint32_t widened_pair(std::uint16_t pair) {
  const auto values = fp8_values(pair);
  return pair_of<T>(values[0], values[1]);
}

inline float quick_exp2(float x) { return exp2f(x); }

template <DataType Type>
using SumOf = std::conditional_t<Type == DataType::int8 || Type == DataType::uint8, std::int32_t, float>;

/// The dot product of two runs of elements; those of `b` are in their `weight_type`.
template <DataType Type>
SumOf<Type> dot(const void* a, const void* b, int bytes) {
  using Bits = std::conditional_t<is_8_bit(Type), std::uint8_t, std::uint16_t>;
  static const std::vector<float> of_a = emulator::all_values<Bits>(Type);
  static const std::vector<float> of_b = emulator::all_values<Bits>(weight_type(Type));
  float sum = 0;
  for (std::size_t i = 0; i < bytes / sizeof(Bits); ++i)
    sum += of_a[static_cast<const Bits*>(a)[i]] * of_b[static_cast<const Bits*>(b)[i]];
  return sum;
}

/// mma.sync.aligned.m16n8k16.row.col, or k32 in 8 bits
template <DataType Type>
void multiply_add(const std::array<std::uint32_t, 4>& a, const std::array<std::uint32_t, 2>& b,
                  std::array<SumOf<Type>, 4>& sums) {
  const auto& offers = emulator::exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
  const unsigned lane = emulator::lane();
  for (unsigned i = 0; i < 4; ++i) {
    std::array<std::uint32_t, 8> row{};
    std::array<std::uint32_t, 8> column{};
    for (unsigned word = 0; word < 8; ++word) {
      row[word] = offers[lane / 4 * 4 + word % 4][i / 2 + word / 4 * 2];
      column[word] = offers[(lane % 4 * 2 + i % 2) * 4 + word % 4][4 + word / 4];
    }
    sums[i] += dot<Type>(&row, &column, sizeof(row));
  }
}

using Shared = std::uint32_t;

inline Shared dynamic_shared() { return 0; }

template <class T>
T& in_shared(Shared place) {
  return *reinterpret_cast<T*>(emulator::shared_chunk(place / 16 * 16) + place % 16);
}

template <bool Again = false>
void begin_copy(Shared to, const void* from, bool wanted) {
  emulator::ThreadState& state = emulator::own_state();
  const uint4 bits = wanted ? *static_cast<const uint4*>(from) : uint4{};
  state.copies.push_back({to, std::bit_cast<std::array<std::uint8_t, 16>>(bits), state.groups});
  std::fill_n(emulator::shared_chunk(to), 16, emulator::poison);
}

inline void group_copies() { ++emulator::own_state().groups; }

template <int Latest>
void await_copies() {
  emulator::ThreadState& state = emulator::own_state();
  std::erase_if(state.copies, [&](const emulator::Copy& copy) {
    const bool due = copy.group < state.groups - Latest;
    if (due) std::ranges::copy(copy.bytes, emulator::shared_chunk(copy.to));
    return due;
  });
}

/// ldmatrix.sync.aligned.m8n8.x4
template <bool Transposed = false>
std::array<std::uint32_t, 4> load_matrices(Shared row) {
  const auto& rows = emulator::exchange({row});
  const unsigned lane = emulator::lane();
  std::array<std::uint16_t, 8> halves{};
  for (unsigned i = 0; i < halves.size(); ++i) {
    const unsigned along = lane % 4 * 2 + i % 2;
    const Shared from = rows[i / 2 * 8 + (Transposed ? along : lane / 4)][0];
    std::memcpy(&halves[i], emulator::shared_chunk(from) + 2 * (Transposed ? lane / 4 : along), 2);
  }
  return std::bit_cast<std::array<std::uint32_t, 4>>(halves);
}

inline uint4 load_once(const uint4* from) { return *from; }

inline void await_earlier_kernels() { emulator::own_state().awaited = true; }

}  // namespace hpinfer::kernels::cuda

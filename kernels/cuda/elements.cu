#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/elements.hpp"

namespace hpinfer::kernels::cuda {
namespace {

template <class T>
__global__ void round_elements(const float* from, T* to, std::int64_t count) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) to[i] = static_cast<T>(from[i]);
}

template <class T>
__global__ void generate_elements(SeededBlock block, T* to, std::int64_t count) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const auto index = static_cast<std::uint32_t>(block.first_index + i / block.columns * block.row_stride +
                                                  i % block.columns);
    to[i] = static_cast<T>(block.mean + block.deviation * random_bell(block.key, index));
  }
}

/// A block for each row.
__global__ void largest_of_rows(const float* from, std::int64_t columns, float* largest) {
  float most = 0;
  for (std::int64_t i = threadIdx.x; i < columns; i += blockDim.x)
    most = fmaxf(most, fabsf(from[blockIdx.x * columns + i]));
  most = row_reduce(most, Larger{}, 0.0F);
  if (threadIdx.x == 0) largest[blockIdx.x] = most;
}

__global__ void round_by_row(const float* from, std::int64_t columns, const float* scales, Elements to) {
  for (std::int64_t i = grid_thread() * pack_size; i < to.count; i += grid_threads() * pack_size)
    store_bytes(load_pack(from + i, pack_size, true), 1 / scales[i / columns], to.type, to.data, i);
}

__global__ void round_by_factor(const __half* from, float factor, Elements to) {
  await_earlier_kernels();
  for (std::int64_t i = grid_thread() * pack_size; i < to.count; i += grid_threads() * pack_size)
    store_bytes(load_pack(from + i, pack_size, true), factor, to.type, to.data, i);
}

__global__ void widen_by_scale(const uint4* from, float scale, __half* to, std::int64_t chunks) {
  await_earlier_kernels();
  for (std::int64_t i = grid_thread(); i < chunks; i += grid_threads()) {
    const uint4 bits = from[i];
    const auto store = [&](std::uint32_t low, std::uint32_t high, int half) {
      Pack pack = unpack<__half>(widened_pack<__half>(low, high));
#pragma unroll
      for (float& value : pack) value *= scale;
      store_pack(pack, to + (2 * i + half) * pack_size, pack_size, true);
    };
    store(bits.x, bits.y, 0);
    store(bits.z, bits.w, 1);
  }
}

__global__ void gather_spots(Elements from, float factor, float* values) {
  const Spots spots{from.count};
  const int spot = grid_thread();
  if (spot < spots.count()) values[spot] = factor * load_element(from.type, from.data, spots[spot]);
}

template <class T>
__global__ void flag_non_finite(Elements from, float* flag) {
  // A finite number times zero is zero, and any other gives NaN.
  float sum = 0;
  for (std::int64_t i = grid_thread() * pack_size; i < from.count; i += grid_threads() * pack_size) {
    const Pack pack = is_8_bit(from.type)
                          ? load_bytes(from.type, from.data, i)
                          : load_pack(static_cast<const T*>(from.data) + i, from.count - i, true);
#pragma unroll
    for (int j = 0; j < pack_size; ++j) sum += pack[j] * 0.0F;
  }
  if (sum != 0) *flag = sum;
}

}  // namespace

void round_floats(const float* from, const Elements& to, Stream& stream) {
  with_type(to.type, [&]<class T>(T) {
    launch("round_elements", round_elements<T>, striding(to.count), stream, from, static_cast<T*>(to.data),
           to.count);
  });
}

void generate(const SeededBlock& block, const Elements& to, Stream& stream) {
  with_type(to.type, [&]<class T>(T) {
    launch("generate_elements", generate_elements<T>, striding(to.count), stream, block,
           static_cast<T*>(to.data), to.count);
  });
}

void find_largest(const Elements& from, int rows, float* largest, Stream& stream) {
  const std::int64_t columns = from.count / rows;
  launch("largest_of_rows", largest_of_rows, {dim3(rows), dim3(threads_for(columns / 16, 256))}, stream,
         static_cast<const float*>(from.data), columns, largest);
}

void round_rows(const float* from, int rows, const float* scales, const Elements& to, Stream& stream) {
  launch("round_by_row", round_by_row, striding(packs_in(to.count)), stream, from, to.count / rows, scales,
         to);
}

void round_halves(const void* from, float factor, const Elements& to, Stream& stream) {
  launch("round_by_factor", round_by_factor, striding(packs_in(to.count)).started_early(), stream,
         static_cast<const __half*>(from), factor, to);
}

void widen_fp8(const void* from, float scale, const Elements& to, Stream& stream) {
  const std::int64_t chunks = to.count / sizeof(uint4);
  launch("widen_by_scale", widen_by_scale, striding(chunks).started_early(), stream,
         static_cast<const uint4*>(from), scale, static_cast<__half*>(to.data), chunks);
}

void sample_spots(const Elements& from, float* values, Stream& stream, float factor) {
  launch("gather_spots", gather_spots, striding(Spots{from.count}.count()), stream, from, factor, values);
  with_type(from.type, [&]<class T>(T) {
    launch("flag_non_finite", flag_non_finite<T>, striding(packs_in(from.count)), stream, from, values);
  });
}

}  // namespace hpinfer::kernels::cuda

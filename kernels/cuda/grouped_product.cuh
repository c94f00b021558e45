// What the kernels of a grouped product share: how its tiles are dealt out, and what follows the sums.
#pragma once

#include <string>
#include <utility>

#include "kernels/cuda/expert_kernels.hpp"
#include "kernels/cuda/factor_type.cuh"
#include "kernels/cuda/finish.cuh"

namespace hpinfer::kernels::cuda {

__device__ inline int expert_at(int position, const int* starts, int experts) {
  return last_up_to(position, experts - 1, [=](int expert) { return starts[expert]; });
}

/// Neighbouring blocks take this many tiles through the channels together. What runs at one time then needs
/// few rows and few weights, and finds them in the L2 cache.
constexpr int band_tiles = 8;

/// The grid is (blocks of channels x `band_tiles`, bands).
inline dim3 grouped_grid(const GroupedProblem& p, int height, int channels_per_block) {
  constexpr std::int64_t most_bands = 65535;
  const std::int64_t tiles = std::min(p.likely_picks(), p.likely_picks() / height + p.experts);
  return dim3(ceil_div(p.channels(), channels_per_block) * band_tiles,
              std::min(ceil_div(tiles, band_tiles), most_bands));
}

inline Candidate grouped_plan(std::string name, void (*kernel)(GroupedProduct), const Geometry& geometry,
                              const GroupedProblem& problem) {
  const auto plan = [=](const Arguments& arguments, Stream& stream) {
    launch("a grouped product", kernel, geometry.started_early(), stream, GroupedProduct(problem, arguments));
  };
  return ready_plan(std::move(name), plan);
}

__device__ inline int own_channel_block() { return blockIdx.x / band_tiles; }

/// Calls `multiply` for each of this block's tiles; there is mostly one. The whole block calls it.
template <int Height, class Multiply>
__device__ void for_own_tiles(const GroupedProduct& g, const Multiply& multiply) {
  constexpr int list = Height / 64;
  static_assert(list < tile_lists && tile_height(list) == Height);
  const int count = *g.lists[list].count;
#pragma unroll 1
  for (int tile = blockIdx.y * band_tiles + blockIdx.x % band_tiles; tile < count;
       tile += gridDim.y * band_tiles) {
    multiply(ExpertTile(g.lists[list].tiles[tile]));
    // The next tile takes the same shared memory.
    __syncthreads();
  }
}

constexpr int run_channels = 2 * pack_size;
using RunSums = std::array<float, run_channels>;

/// The part of the scales that a whole row of sums shares. A kernel asks early, and so does not wait for it.
template <DataType Type>
__device__ float row_factor(const GroupedProduct& g, int expert, int position) {
  if (!is_8_bit(Type)) return 1;
  return g.input_scales[position] * (Type == DataType::fp8 ? g.weight_scales[expert] : 1);
}

/// From the sums of the run that begins at `channel` to the output. Scales are applied before any rounding.
template <DataType Type>
__device__ void store_run(const GroupedProduct& g, int expert, int position, int channel, float factor,
                          const RunSums& sums) {
  std::array<Pack, 2> values;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) values[half][i] = sums[half * pack_size + i] * factor;
    if constexpr (Type == DataType::int8) {
      const std::int64_t first =
          std::int64_t{expert} * g.channels() + g.weight_row(channel + half * pack_size);
      const Pack scales = load_pack(g.weight_scales + first, pack_size, true);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) values[half][i] *= scales[i];
    }
  }
  auto* row = static_cast<WideOf<Type>*>(g.output) + std::int64_t{position} * g.out_columns();
  if (g.gated()) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) values[1][i] *= silu(values[0][i]);
    store_pack(values[1], row + channel / 2, pack_size, true);
  } else {
    store_pack(values[0], row + channel, pack_size, true);
    store_pack(values[1], row + channel + pack_size, pack_size, true);
  }
}

}  // namespace hpinfer::kernels::cuda

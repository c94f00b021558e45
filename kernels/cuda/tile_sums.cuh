// How a block takes the sums of one tile. Slabs of the depth pass through a ring of stages in shared memory,
// so that the next ones are on their way while one is multiplied.
#pragma once

#include <string>
#include <warpgroup.cuh>

#include "kernels/cuda/tile_loads.cuh"

namespace hpinfer::kernels::cuda {

constexpr int group_threads = 4 * warp_size;
constexpr int step_bytes = 32;

/// A tile is taken by `groups` of four warps, each with `strips` of 64 rows.
struct TileShape {
  bool warpgroups;
  int groups;
  int strips;
  int channels;
  int stages;
  int blocks;  ///< that a multiprocessor must have the registers for

  [[nodiscard]] constexpr int rows() const { return 64 * groups * strips; }
  [[nodiscard]] constexpr int threads() const { return groups * group_threads; }
  /// A block that has its multiprocessor to itself leaves a slab's products running while it begins the next.
  [[nodiscard]] constexpr int lag() const { return warpgroups && blocks == 1 ? 1 : 0; }
  /// The slabs that are on their way while one is multiplied.
  [[nodiscard]] constexpr int lead() const { return stages - 1 - lag(); }
  [[nodiscard]] constexpr int stage_bytes() const { return (rows() + channels) * slab_bytes; }
  [[nodiscard]] constexpr int shared_bytes(int slabs) const {
    return std::min(slabs, stages) * stage_bytes();
  }
  [[nodiscard]] constexpr bool is_compiled(DataType type) const {
    return warpgroups ? compiling_warpgroups : compiling_mma(type);
  }
  [[nodiscard]] std::string plan_name() const {
    return (warpgroups ? "own warpgroup tiles " : "own tiles ") + std::to_string(rows()) + "x" +
           std::to_string(channels);
  }
};

// nvcc cannot launch a kernel that has a struct for a template argument, so it gets a place in this list.
enum TileKind : std::uint8_t {
  warp_large,
  warp_small,
  group_small,
  group_narrow,
  group_square,
  group_large,
  group_wide
};
constexpr TileShape shape_of(TileKind kind) {
  // The first two fit into the 64 KiB of shared memory that sm_75 has.
  return std::array<TileShape, 7>{{{false, 1, 2, 128, 2, 2},
                                   {false, 1, 1, 64, 4, 3},
                                   {true, 1, 1, 64, 4, 4},
                                   {true, 2, 1, 64, 3, 3},
                                   {true, 2, 1, 128, 3, 2},
                                   {true, 2, 2, 128, 4, 1},
                                   {true, 2, 1, 256, 4, 1}}}[kind];
}

template <DataType Type, std::size_t Strips, std::size_t Tiles>
__device__ void multiply_by_warps(Shared rows, Shared weights,
                                  std::array<std::array<std::array<SumOf<Type>, 4>, Tiles>, Strips>& sums) {
  const int lane = threadIdx.x % warp_size;
  const int first_row = threadIdx.x % group_threads / warp_size * 16;
#pragma unroll
  for (int step = 0; step < slab_bytes / step_bytes; ++step) {
    std::array<std::array<std::uint32_t, 4>, Strips> a;
#pragma unroll
    for (std::size_t strip = 0; strip < Strips; ++strip)
      a[strip] = load_matrices(rows + (64 * strip + first_row) * slab_bytes +
                               swizzled(lane % 16, 2 * step + lane / 16));
#pragma unroll
    for (std::size_t tile = 0; tile < Tiles; tile += 2) {
      const auto b = load_matrices(weights + 8 * tile * slab_bytes +
                                   swizzled(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2));
#pragma unroll
      for (std::size_t strip = 0; strip < Strips; ++strip) {
        multiply_add<Type>(a[strip], {b[0], b[1]}, sums[strip][tile]);
        multiply_add<Type>(a[strip], {b[2], b[3]}, sums[strip][tile + 1]);
      }
    }
  }
}

template <class Tiles>
__device__ void pin_each(Tiles& tiles) {
#pragma unroll
  for (auto& tile : tiles)
#pragma unroll
    for (auto& value : tile) pin(value);
}

template <class Strips>
__device__ void pin_all(Strips& strips) {
#pragma unroll
  for (auto& strip : strips) pin_each(strip);
}

template <DataType Type, class Sums>
__device__ void begin_multiplying(Shared rows, Shared weights, Sums& sums) {
  pin_all(sums);
  begin_products();
#pragma unroll
  for (int step = 0; step < slab_bytes; step += step_bytes)
#pragma unroll
    for (std::size_t strip = 0; strip < sums.size(); ++strip)
      warpgroup_multiply_add<Type>(rows + 64 * strip * slab_bytes + step, weights + step, sums[strip]);
  end_products();
}

/// A warp's sums: for each of its `Strips` of 16 rows, which lie 64 rows apart, tiles of 8 columns.
template <DataType Type, int Strips, int Channels>
using WarpSums = std::array<std::array<std::array<SumOf<Type>, 4>, Channels / 8>, Strips>;

/// `Loads::begin` copies a slab into a stage: the tile's rows, and then its channels' weights.
template <DataType Type, TileKind Kind, class Loads>
class TileSums {
 public:
  using Sums = WarpSums<Type, shape_of(Kind).strips, shape_of(Kind).channels>;

  /// The first slabs are on their way from now on.
  __device__ TileSums(const Loads& loads, int slabs) : loads_(loads), slabs_(slabs) {
    constexpr int lead = shape_of(Kind).lead();
#pragma unroll
    for (int slab = 0; slab < lead; ++slab) load(slab);
  }

  // The first rows of this thread's group and warp, within the tile.
  __device__ static int group_row() {
    constexpr int strips = shape_of(Kind).strips;
    return threadIdx.x / group_threads * 64 * strips;
  }
  __device__ static int warp_row() { return group_row() + threadIdx.x % group_threads / warp_size * 16; }

  /// The whole block calls it. A warp, or a whole warpgroup, that is not `wanted` only helps to load.
  __device__ void add_to(Sums& sums, bool wanted = true) const {
    constexpr TileShape shape = shape_of(Kind);
#pragma unroll 1
    for (int slab = 0; slab < slabs_; ++slab) {
      await_copies<shape.lead() - 1>();
      if constexpr (shape.warpgroups) publish_copies();
      // After it this slab is whole, and the stage that is loaded next is free.
      __syncthreads();
      const Shared rows = stage_of(slab) + group_row() * slab_bytes;
      const Shared weights = stage_of(slab) + shape.rows() * slab_bytes;
      if constexpr (shape.warpgroups) {
        if (wanted) begin_multiplying<Type>(rows, weights, sums);
        load(slab + shape.lead());
        await_products<shape.lag()>();
      } else {
        load(slab + shape.lead());
        if (wanted) multiply_by_warps<Type>(rows, weights, sums);
      }
    }
    if constexpr (shape.warpgroups) {
      await_products();
      pin_all(sums);
    }
  }

 private:
  __device__ static Shared stage_of(int slab) {
    constexpr TileShape shape = shape_of(Kind);
    return dynamic_shared() + slab % shape.stages * shape.stage_bytes();
  }

  __device__ void load(int slab) const {
    if (slab < slabs_) loads_.begin(slab, stage_of(slab));
    group_copies();
  }

  const Loads& loads_;
  int slabs_;
};

}  // namespace hpinfer::kernels::cuda

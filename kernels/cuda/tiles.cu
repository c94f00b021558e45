// A block computes one tile of the output. Slabs of the depth pass through a ring of stages in shared memory,
// so that the next ones are on their way while one is multiplied.
#include "kernels/cuda/tiles.hpp"

#include <string>
#include <warpgroup.cuh>

#include "kernels/cuda/tile_finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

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
};

// nvcc cannot launch a kernel that has a struct for a template argument, so it gets a place in this list.
enum TileKind : std::uint8_t { warp_large, warp_small, group_small, group_narrow, group_square, group_large };
constexpr TileShape shape_of(TileKind kind) {
  // The first two fit into the 64 KiB of shared memory that sm_75 has.
  return std::array<TileShape, 6>{{{false, 1, 2, 128, 2, 2},
                                   {false, 1, 1, 64, 4, 3},
                                   {true, 1, 1, 64, 4, 4},
                                   {true, 2, 1, 64, 3, 3},
                                   {true, 2, 1, 128, 3, 2},
                                   {true, 2, 2, 128, 4, 1}}}[kind];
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

template <class Sums>
__device__ void pin_all(Sums& sums) {
#pragma unroll
  for (auto& strip : sums)
#pragma unroll
    for (auto& tile : strip)
#pragma unroll
      for (auto& sum : tile) pin(sum);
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

template <DataType Type, TileKind Kind>
__device__ void multiply_tile(const Tiling& tiling, const Arguments& arguments) {
  constexpr TileShape shape = shape_of(Kind);
  using Loads = TileLoads<shape.rows(), shape.channels, shape.threads()>;
  const int second = tiling.first_tiles.into(blockIdx.x);
  const int first = blockIdx.x - second * tiling.first_tiles.value;
  const int first_row = (tiling.rows_first ? first : second) * shape.rows();
  const int first_channel = (tiling.rows_first ? second : first) * shape.channels;
  const int group_row = threadIdx.x / group_threads * 64 * shape.strips;
  const auto stage_of = [](int slab) -> Shared {
    return dynamic_shared() + slab % shape_of(Kind).stages * Loads::stage_bytes;
  };
  const Loads loads(tiling, arguments, first_row, first_channel);
  const auto load = [&](int slab) {
    if (slab < tiling.slabs()) loads.begin(slab, stage_of(slab));
    group_copies();
  };

  await_earlier_kernels();
#pragma unroll
  for (int slab = 0; slab < shape.lead(); ++slab) load(slab);
  const TileFinish<Type, shape.strips, shape.channels> finisher(
      tiling, arguments, first_row + group_row + threadIdx.x % group_threads / warp_size * 16, first_channel);
  WarpSums<Type, shape.strips, shape.channels> sums{};
#pragma unroll 1
  for (int slab = 0; slab < tiling.slabs(); ++slab) {
    await_copies<shape.lead() - 1>();
    if constexpr (shape.warpgroups) publish_copies();
    // After it this slab is whole, and the stage that is loaded next is free.
    __syncthreads();
    const Shared rows = stage_of(slab) + group_row * slab_bytes;
    const Shared weights = stage_of(slab) + shape.rows() * slab_bytes;
    if constexpr (shape.warpgroups) {
      begin_multiplying<Type>(rows, weights, sums);
      load(slab + shape.lead());
      await_products<shape.lag()>();
    } else {
      load(slab + shape.lead());
      multiply_by_warps<Type>(rows, weights, sums);
    }
  }
  if constexpr (shape.warpgroups) {
    await_products();
    pin_all(sums);
  }
  finisher.store(sums);
}

template <DataType Type, TileKind Kind>
__global__ void __launch_bounds__(shape_of(Kind).threads(), shape_of(Kind).blocks)
    multiply_tiles(const __grid_constant__ Tiling tiling, const __grid_constant__ Arguments arguments) {
  if constexpr (shape_of(Kind).warpgroups ? compiling_warpgroups : compiling_mma(Type))
    multiply_tile<Type, Kind>(tiling, arguments);
}

template <TileKind Kind>
Candidate tile_plan(const ConvProblem& problem) {
  static constexpr TileShape shape = shape_of(Kind);
  const auto build = [problem]() -> KernelPlan {
    constexpr std::int64_t most_chunks = 1ULL << 31U;
    const std::int64_t inputs =
        std::int64_t{problem.samples} * problem.in_size * problem.in_size * problem.in_channels;
    if (problem.kernel > widest_window || inputs / 16 >= most_chunks ||
        problem.out_pixels() >= most_chunks / 2)
      throw Unfit("too large for a tile's indices");
    const Tiling tiling(problem, shape.rows(), shape.channels);
    const Geometry geometry{
        dim3(ceil_div(tiling.rows, shape.rows()) * ceil_div(problem.out_channels, shape.channels)),
        dim3(shape.threads()),
        std::min(tiling.slabs(), shape.stages) * (shape.rows() + shape.channels) * slab_bytes, true};
    return [=](const Arguments& arguments, Stream& stream) {
      with_byte_type(problem.type, [&]<DataType Type>(ByteType<Type>) {
        launch("multiply_tiles", multiply_tiles<Type, Kind>, geometry, stream, tiling, arguments);
      });
    };
  };
  return {std::string(shape.warpgroups ? "own warpgroup tiles " : "own tiles ") +
              std::to_string(shape.rows()) + "x" + std::to_string(shape.channels),
          build};
}

}  // namespace

bool has_tiles_for(DataType type) {
  return has_mma(type, architecture_of(multiply_tiles<DataType::int8, warp_small>));
}

Candidates warpgroup_tile_plans(const ConvProblem& problem) {
  Candidates plans{tile_plan<group_narrow>(problem), tile_plan<group_small>(problem)};
  if (problem.out_channels > 64) {
    plans.push_back(tile_plan<group_square>(problem));
    plans.push_back(tile_plan<group_large>(problem));
  }
  return plans;
}

Candidates warp_tile_plans(const ConvProblem& problem) {
  return {tile_plan<warp_large>(problem), tile_plan<warp_small>(problem)};
}

}  // namespace hpinfer::kernels::cuda

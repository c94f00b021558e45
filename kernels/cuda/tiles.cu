// A block computes one tile of the output.
#include "kernels/cuda/tiles.hpp"

#include "kernels/cuda/tile_finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

template <DataType Type, TileKind Kind>
__device__ void multiply_tile(const Tiling& tiling, const Arguments& arguments) {
  constexpr TileShape shape = shape_of(Kind);
  using Loads = TileLoads<shape.rows(), shape.channels, shape.threads()>;
  const int second = tiling.first_tiles.into(blockIdx.x);
  const int first = blockIdx.x - second * tiling.first_tiles.value;
  const int first_row = (tiling.rows_first ? first : second) * shape.rows();
  const int first_channel = (tiling.rows_first ? second : first) * shape.channels;
  const Loads loads(tiling, arguments, first_row, first_channel);
  await_earlier_kernels();
  const TileSums<Type, Kind, Loads> tile(loads, tiling.slabs());
  const TileFinish<Type, shape.strips, shape.channels> finisher(tiling, arguments,
                                                                first_row + tile.warp_row(), first_channel);
  WarpSums<Type, shape.strips, shape.channels> sums{};
  tile.add_to(sums);
  finisher.store(sums);
}

template <DataType Type, TileKind Kind>
__global__ void __launch_bounds__(shape_of(Kind).threads(), shape_of(Kind).blocks)
    multiply_tiles(const __grid_constant__ Tiling tiling, const __grid_constant__ Arguments arguments) {
  if constexpr (shape_of(Kind).is_compiled(Type)) multiply_tile<Type, Kind>(tiling, arguments);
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
        dim3(shape.threads()), shape.shared_bytes(tiling.slabs()), true};
    return [=](const Arguments& arguments, Stream& stream) {
      with_byte_type(problem.type, [&]<DataType Type>(ByteType<Type>) {
        launch("multiply_tiles", multiply_tiles<Type, Kind>, geometry, stream, tiling, arguments);
      });
    };
  };
  return {shape.plan_name(), build};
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

// A grouped product, eight picks at a time. It reads the weights of only those experts that have picks.
#include <string>

#include "kernels/cuda/dots.cuh"
#include "kernels/cuda/few_rows.cuh"
#include "kernels/cuda/grouped_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

static_assert(block_channels == run_channels);

/// The weights of the lane's channel in one half of the block's run.
template <class T>
__device__ const T* own_weights(const GroupedProduct& g, const ExpertTile& tile, int half) {
  const int channel = own_channel_block() * run_channels + half * pack_size + threadIdx.x / 4;
  return reinterpret_cast<const T*>(g.weights_of(tile.expert, g.weight_row(channel)));
}

template <class T>
__device__ const T* tile_row(const GroupedProduct& g, const ExpertTile& tile, int row) {
  return reinterpret_cast<const T*>(g.input_of(tile.position(row)));
}

template <DataType Type>
__device__ std::array<SumOf<Type>, 4> sums_on_tensor_cores(const GroupedProduct& g, const ExpertTile& tile) {
  WeightStream<Type> weights(own_weights<uint4>(g, tile, 0), own_weights<uint4>(g, tile, 1),
                             g.depth() * size_of(Type) / sizeof(uint4));
  const int row = threadIdx.x / 4;
  return weights.times(tile_row<uint4>(g, tile, row), row < tile.count);
}

/// The same sums, in the same places. The four lanes of a channel share the warp's depth.
template <DataType Type>
__device__ std::array<float, 4> plain_sums(const GroupedProduct& g, const ExpertTile& tile) {
  using T = ElementOf<Type>;
  const std::array weights{own_weights<T>(g, tile, 0), own_weights<T>(g, tile, 1)};
  std::array<const T*, few_rows> rows;
#pragma unroll
  for (int row = 0; row < few_rows; ++row) rows[row] = tile_row<T>(g, tile, row);
  std::array<std::array<float, 2>, few_rows> all{};
  for (int at = (4 * threadIdx.y + threadIdx.x % 4) * pack_size; at < g.depth();
       at += 4 * blockDim.y * pack_size) {
    const auto load = [&](const T* from) { return load_factors(Type, from + at, pack_size, true); };
    const std::array factors{load(weights[0]), load(weights[1])};
#pragma unroll
    for (int row = 0; row < few_rows; ++row) {
      if (row >= tile.count) continue;
      const Pack input = load(rows[row]);
#pragma unroll
      for (int i = 0; i < 2 * pack_size; ++i) all[row][i % 2] += factors[i % 2][i / 2] * input[i / 2];
    }
  }
  std::array<float, 4> sums{};
#pragma unroll
  for (int i = 0; i < 2 * few_rows; ++i) {
    const int row = i / 2;
    if (row >= tile.count) continue;
    const float sum = lane_sum<4>(all[row][i % 2]);
    if (row / 2 == static_cast<int>(threadIdx.x % 4)) sums[i % 2 * 2 + row % 2] = sum;
  }
  return sums;
}

/// `own_sums` gives a warp's share of a tile's sums.
template <DataType Type, class OwnSums>
__device__ void multiply_few_picks(const GroupedProduct& g, const OwnSums& own_sums) {
  __shared__ DepthParts<typename std::invoke_result_t<OwnSums, ExpertTile>::value_type> parts;
  await_earlier_kernels();
  for_own_tiles<few_rows>(g, [&](const ExpertTile& tile) {
    const int row = threadIdx.y * warp_size + threadIdx.x;
    const float factor = row_factor<Type>(g, tile.expert, tile.position(row));
    parts.share(own_sums(tile));
    if (row < tile.count)
      store_run<Type>(g, tile.expert, tile.first + row, own_channel_block() * run_channels, factor,
                      parts.template totals<run_channels>(row * run_channels));
  });
}

// With the registers of only two blocks to share, all of a step's loads are in flight at once.
template <DataType Type>
__global__ void __launch_bounds__(most_depth_warps* warp_size, 2)
    stream_experts(const __grid_constant__ GroupedProduct g) {
  if constexpr (compiling_mma(Type))
    multiply_few_picks<Type>(g, [&](const ExpertTile& tile) { return sums_on_tensor_cores<Type>(g, tile); });
}

template <DataType Type>
__global__ void __launch_bounds__(most_depth_warps* warp_size, 2)
    plain_experts(const __grid_constant__ GroupedProduct g) {
  multiply_few_picks<Type>(g, [&](const ExpertTile& tile) { return plain_sums<Type>(g, tile); });
}

Geometry few_rows_geometry(const GroupedProblem& problem, int warps) {
  return {grouped_grid(problem, few_rows, run_channels), dim3(warp_size, warps)};
}

}  // namespace

Candidates grouped_few_rows_plans(const GroupedProblem& problem) {
  Candidates plans;
  with_factor_type(problem.type, [&]<DataType Type>(FactorType<Type>) {
    if constexpr (Type != DataType::fp32) {
      if (!has_mma(Type, architecture_of(stream_experts<Type>))) return;
      // Each warp has at least one run of the depth.
      const int runs = ceil_div<int>(problem.depth() * size_of(Type), run_chunks * sizeof(uint4));
      for (int warps = 1; warps <= std::min(runs, most_depth_warps); warps *= 2)
        plans.push_back(grouped_plan("own few rows, warps " + std::to_string(warps), stream_experts<Type>,
                                     few_rows_geometry(problem, warps), problem));
    }
  });
  return plans;
}

Candidate grouped_plain_plan(const GroupedProblem& problem) {
  constexpr int depth_per_warp = 512;
  const int warps = std::min(ceil_div(problem.depth(), depth_per_warp), most_depth_warps);
  Candidate plan;
  with_factor_type(problem.type, [&]<DataType Type>(FactorType<Type>) {
    plan = grouped_plan("own plain", plain_experts<Type>, few_rows_geometry(problem, warps), problem);
  });
  return plan;
}

}  // namespace hpinfer::kernels::cuda

// A grouped product in tiles. Rows are gathered on their way to shared memory, and the gating follows in
// registers.
#include "kernels/cuda/gathered_loads.cuh"
#include "kernels/cuda/grouped_product.cuh"
#include "kernels/cuda/tile_sums.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int depth_chunks_of(const GroupedProblem& p) { return p.depth() * size_of(p.type) / sizeof(uint4); }

/// A lane has two rows of each strip, and one run of every 64 channels.
template <DataType Type, int Strips, int Channels>
class GroupedFinish {
 public:
  /// `first_row` is the warp's. The rows' scales are on their way from now on, while the sums are taken.
  __device__ GroupedFinish(const GroupedProduct& g, const ExpertTile& tile, int first_row)
      : g_(g), tile_(tile), first_row_(first_row + threadIdx.x % warp_size / 4) {
#pragma unroll
    for (int own = 0; own < 2 * Strips; ++own)
      factors_[own] = row_factor<Type>(g, tile.expert, tile.position(row_at(own)));
  }

  __device__ void store(const WarpSums<Type, Strips, Channels>& sums, int first_channel) const {
#pragma unroll
    for (int own = 0; own < 2 * Strips; ++own) {
#pragma unroll
      for (int run = 0; run < Channels / 64; ++run) {
        const int channel = first_channel + 64 * run + threadIdx.x % 4 * run_channels;
        if (row_at(own) >= tile_.count || channel >= g_.channels()) continue;
        RunSums values;
#pragma unroll
        for (int i = 0; i < run_channels; ++i)
          values[i] = static_cast<float>(sums[own / 2][8 * run + i / 2][own % 2 * 2 + i % 2]);
        store_run<Type>(g_, tile_.expert, tile_.first + row_at(own), channel, factors_[own], values);
      }
    }
  }

 private:
  [[nodiscard]] __device__ int row_at(int own) const { return first_row_ + own / 2 * 64 + own % 2 * 8; }

  const GroupedProduct& g_;
  ExpertTile tile_;
  int first_row_;
  std::array<float, 2 * Strips> factors_;
};

template <DataType Type, TileKind Kind>
__device__ void multiply_expert_tile(const GroupedProduct& g, const ExpertTile& tile) {
  constexpr TileShape shape = shape_of(Kind);
  using Loads = GatheredLoads<shape.rows(), shape.channels, shape.threads()>;
  const int first_channel = own_channel_block() * shape.channels;
  const int pitch = g.input_pitch / sizeof(uint4);
  const auto row_start = [&](int row) {
    // Without a branch, all of these loads are in flight at once.
    const int start = g.input_row(tile.position(row)) * pitch;
    return row < tile.count ? start : absent_start;
  };
  const auto channel_start = [&](int own) {
    const int channel = first_channel + own;
    return channel < g.channels() ? g.weight_row(channel) * depth_chunks_of(g) : absent_start;
  };
  const Loads loads(g.input, g.weights_of(tile.expert, 0), depth_chunks_of(g), row_start, channel_start);
  const TileSums<Type, Kind, Loads> pipeline(loads, ceil_div(depth_chunks_of(g), slab_chunks));
  const GroupedFinish<Type, shape.strips, shape.channels> finisher(g, tile, pipeline.warp_row());
  WarpSums<Type, shape.strips, shape.channels> sums{};
  // An expert's last tile is half empty on average.
  pipeline.add_to(sums, (shape.warpgroups ? pipeline.group_row() : pipeline.warp_row()) < tile.count);
  finisher.store(sums, first_channel);
}

template <DataType Type, TileKind Kind>
__global__ void __launch_bounds__(shape_of(Kind).threads(), shape_of(Kind).blocks)
    multiply_expert_tiles(const __grid_constant__ GroupedProduct g) {
  if constexpr (shape_of(Kind).is_compiled(Type)) {
    await_earlier_kernels();
    for_own_tiles<shape_of(Kind).rows()>(
        g, [&](const ExpertTile& tile) { multiply_expert_tile<Type, Kind>(g, tile); });
  }
}

template <TileKind Kind>
void add_tile_plan(const GroupedProblem& problem, Candidates& plans) {
  static constexpr TileShape shape = shape_of(Kind);
  // With few picks for each expert, a high tile would be mostly empty.
  if (shape.rows() > 64 && problem.expected_picks() < std::int64_t{32} * problem.experts) return;
  with_factor_type(problem.type, [&]<DataType Type>(FactorType<Type>) {
    if constexpr (Type != DataType::fp32) {
      const auto kernel = multiply_expert_tiles<Type, Kind>;
      if (!has_mma(Type, architecture_of(kernel))) return;
      const Geometry geometry{grouped_grid(problem, shape.rows(), shape.channels), dim3(shape.threads()),
                              shape.shared_bytes(ceil_div(depth_chunks_of(problem), slab_chunks))};
      plans.push_back(grouped_plan(shape.plan_name(), kernel, geometry, problem));
    }
  });
}

}  // namespace

Candidates grouped_warp_tile_plans(const GroupedProblem& problem) {
  Candidates plans;
  add_tile_plan<warp_large>(problem, plans);
  add_tile_plan<warp_small>(problem, plans);
  return plans;
}

Candidates grouped_warpgroup_tile_plans(const GroupedProblem& problem) {
  Candidates plans;
  add_tile_plan<group_wide>(problem, plans);
  add_tile_plan<group_square>(problem, plans);
  add_tile_plan<group_small>(problem, plans);
  return plans;
}

}  // namespace hpinfer::kernels::cuda

// A matrix product whose channels are finished in pairs: a gate with its `up`, or the two elements that a
// rotation mixes. The weights stay as they are, and are gathered so that one lane gets both sums of a pair.
//
// A `Finish` has `Row row_at(int row)`, which is asked before the sums are taken, and
// `store<Wide>(const Row&, int channel, const Pack& firsts, const Pack& partners)`.
#pragma once

#include <string>

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/factor_type.cuh"
#include "kernels/cuda/few_rows.cuh"
#include "kernels/cuda/gathered_loads.cuh"
#include "kernels/cuda/tile_sums.cuh"

namespace hpinfer::kernels::cuda {

/// Eight pairs: their first channels, and then their partners.
constexpr int paired_run = 2 * pack_size;
static_assert(paired_run == block_channels);

template <class Finish>
struct PairedProduct {
  [[nodiscard]] constexpr int depth_chunks() const { return p.in_channels * size_of(p.type) / sizeof(uint4); }

  /// From a channel in the order of the runs to its place in the weights.
  [[nodiscard]] constexpr int channel_at(int place) const {
    const int pair = place / paired_run * pack_size + place % pack_size;
    return pair + (pair / distance + place / pack_size % 2) * distance;
  }

  template <DataType Type>
  __device__ void store(const Finish::Row& row, int place, const std::array<float, paired_run>& sums) const {
    const int first = channel_at(place);
    std::array<Pack, 2> values;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = first + half * distance;
      const Pack scales =
          is_8_bit(Type) ? load_pack(arguments.scales.sums + channel, pack_size, true) : Pack{};
      const Pack bias =
          p.bias ? load_pack(static_cast<const WideOf<Type>*>(arguments.bias) + channel, pack_size, true)
                 : Pack{};
#pragma unroll
      for (int i = 0; i < pack_size; ++i)
        values[half][i] = sums[half * pack_size + i] * (is_8_bit(Type) ? scales[i] : 1.0F) + bias[i];
    }
    finish.template store<WideOf<Type>>(row, first, values[0], values[1]);
  }

  ConvProblem p;
  Arguments arguments;
  int distance;  ///< from a channel to its partner; the channels are spans of twice that
  Finish finish;
};

/// A block takes one run of channels.
template <DataType Type, class Finish>
__global__ void __launch_bounds__(most_depth_warps* warp_size)
    multiply_few_paired_rows(const __grid_constant__ PairedProduct<Finish> product) {
  if constexpr (compiling_mma(Type)) {
    __shared__ DepthParts<SumOf<Type>> parts;
    const int chunks = product.depth_chunks();
    const int group = threadIdx.x / 4;
    const int place = blockIdx.x * paired_run;
    const auto weights_of = [&](int half) {
      return static_cast<const uint4*>(product.arguments.weight) +
             std::int64_t{product.channel_at(place + half * pack_size + group)} * chunks;
    };
    WeightStream<Type> weights(weights_of(0), weights_of(1), chunks);
    await_earlier_kernels();
    const int row = threadIdx.y * warp_size + threadIdx.x;
    const bool finishes = row < product.p.samples;
    const auto own = finishes ? product.finish.row_at(row) : typename Finish::Row{};
    parts.share(weights.times(static_cast<const uint4*>(product.arguments.operands.input) + group * chunks,
                              group < product.p.samples));
    if (finishes)
      product.template store<Type>(own, place, parts.template totals<paired_run>(row * paired_run));
  }
}

/// The grid is (tiles of rows in a band, tiles of channels, bands). What runs at one time then needs few rows
/// and few weights, and finds them in the L2 cache.
template <DataType Type, TileKind Kind, class Finish>
__device__ void multiply_paired_tile(const PairedProduct<Finish>& product) {
  constexpr TileShape shape = shape_of(Kind);
  static_assert(shape.strips == 1);
  using Loads = GatheredLoads<shape.rows(), shape.channels, shape.threads()>;
  const ConvProblem& p = product.p;
  const int chunks = product.depth_chunks();
  const int first_row = (blockIdx.z * gridDim.x + blockIdx.x) * shape.rows();
  const int first_place = blockIdx.y * shape.channels;
  const Loads loads(
      product.arguments.operands.input, product.arguments.weight, chunks,
      [&](int row) { return first_row + row < p.samples ? (first_row + row) * chunks : absent_start; },
      [&](int place) {
        return first_place + place < p.out_channels ? product.channel_at(first_place + place) * chunks
                                                    : absent_start;
      });
  await_earlier_kernels();
  if (first_row >= p.samples) return;
  const TileSums<Type, Kind, Loads> tile(loads, ceil_div(chunks, slab_chunks));
  const int top = first_row + tile.warp_row() + threadIdx.x % warp_size / 4;
  const auto row_at = [&](int row) {
    return row < p.samples ? product.finish.row_at(row) : typename Finish::Row{};
  };
  const std::array rows{row_at(top), row_at(top + 8)};
  WarpSums<Type, 1, shape.channels> sums{};
  tile.add_to(sums);
#pragma unroll
  for (int item = 0; item < shape.channels / 64 * 2; ++item) {
    const int place = first_place + item / 2 * 64 + threadIdx.x % 4 * paired_run;
    if (top + item % 2 * 8 >= p.samples || place >= p.out_channels) continue;
    std::array<float, paired_run> run;
#pragma unroll
    for (int i = 0; i < paired_run; ++i)
      run[i] = static_cast<float>(sums[0][item / 2 * 8 + i / 2][item % 2 * 2 + i % 2]);
    product.template store<Type>(rows[item % 2], place, run);
  }
}

template <DataType Type, TileKind Kind, class Finish>
__global__ void __launch_bounds__(shape_of(Kind).threads(), shape_of(Kind).blocks)
    multiply_paired_tiles(const __grid_constant__ PairedProduct<Finish> product) {
  if constexpr (shape_of(Kind).is_compiled(Type)) multiply_paired_tile<Type, Kind>(product);
}

/// The plans take the product's `Arguments`, and hold `finish`. Other GPUs than Hopper get no tiles, since
/// their libraries' products are far faster than ours.
template <class Finish>
class PairedPlans {
 public:
  PairedPlans(const ConvProblem& problem, int distance, const Finish& finish, const DeviceInfo& gpu)
      : product_{problem, {}, distance, finish} {
    constexpr std::int64_t most_chunks = 1ULL << 31U;
    if (distance % pack_size != 0 || problem.in_channels * size_of(problem.type) % sizeof(uint4) != 0 ||
        problem.residual || problem.activation != Activation::none || problem.type == DataType::uint8 ||
        std::int64_t{std::max(problem.samples, problem.out_channels)} * product_.depth_chunks() >=
            most_chunks)
      return;
    with_factor_type(problem.type, [&]<DataType Type>(FactorType<Type>) {
      if constexpr (Type != DataType::fp32) {
        if (problem.samples <= few_rows) {
          add_few_rows<Type>();
        } else if (gpu.compute_capability == 90) {
          add_tiles<Type, group_wide>();
          add_tiles<Type, group_square>();
          add_tiles<Type, group_small>();
        }
      }
    });
  }

  [[nodiscard]] Candidates plans() && { return std::move(plans_); }

 private:
  void add(const std::string& name, void (*kernel)(PairedProduct<Finish>), const Geometry& geometry) {
    plans_.push_back(ready_plan(name, [=, unwired = product_](const Arguments& arguments, Stream& stream) {
      PairedProduct<Finish> product = unwired;
      product.arguments = arguments;
      launch("a paired product", kernel, geometry.started_early(), stream, product);
    }));
  }

  template <DataType Type>
  void add_few_rows() {
    const auto kernel = multiply_few_paired_rows<Type, Finish>;
    if (!has_mma(Type, architecture_of(kernel))) return;
    for (int warps = most_depth_warps; warps >= 2; warps /= 2)
      add("own few rows, warps " + std::to_string(warps), kernel,
          {dim3(product_.p.out_channels / paired_run), dim3(warp_size, warps)});
  }

  template <DataType Type, TileKind Kind>
  void add_tiles() {
    constexpr TileShape shape = shape_of(Kind);
    constexpr int most_in_a_band = 8;
    const int tiles = ceil_div(product_.p.samples, shape.rows());
    const int bands = ceil_div(tiles, most_in_a_band);
    add(shape.plan_name(), multiply_paired_tiles<Type, Kind, Finish>,
        {dim3(ceil_div(tiles, bands), ceil_div(product_.p.out_channels, shape.channels), bands),
         dim3(shape.threads()), shape.shared_bytes(ceil_div(product_.depth_chunks(), slab_chunks))});
  }

  PairedProduct<Finish> product_;
  Candidates plans_;
};

}  // namespace hpinfer::kernels::cuda

// Products of 64 channels by 64, whose weights stay in shared memory and whose other factor is in registers.
//
// A lane holds a run of 16 adjacent channels for two pixels, 8 apart. Its sums are such runs too, so one
// product's results enter the next where they are. That shuffles the depth, and the weights are shuffled
// alike as they load.
#pragma once

#include <memory.cuh>

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/factor_type.cuh"
#include "kernels/cuda/fused_convs.hpp"
#include "kernels/cuda/tile_sums.cuh"

namespace hpinfer::kernels::cuda {

constexpr int square_channels = 64;
constexpr int lane_channels = 16;

template <DataType Type>
using LaneRun = std::array<uint4, size_of(Type)>;
template <DataType Type>
using LaneRuns = std::array<LaneRun<Type>, 2>;
using LaneValues = std::array<float, lane_channels>;
template <DataType Type>
using SquareSums = std::array<std::array<SumOf<Type>, 4>, square_channels / 8>;

/// The first channel of the lane's run.
__device__ inline int lane_channel() { return threadIdx.x % 4 * lane_channels; }

/// The lane's sums for one of its two pixels.
template <class Sum>
__device__ std::array<Sum, lane_channels> sums_of_pixel(const std::array<std::array<Sum, 4>, 8>& sums,
                                                        int pixel) {
  std::array<Sum, lane_channels> own;
#pragma unroll
  for (int i = 0; i < lane_channels; ++i) own[i] = sums[i / 2][2 * pixel + i % 2];
  return own;
}

template <std::size_t Chunks>
__device__ std::uint32_t word_at(const std::array<uint4, Chunks>& chunks, int index) {
  const uint4& chunk = chunks[index / 4];
  return std::array{chunk.x, chunk.y, chunk.z, chunk.w}[index % 4];
}

/// In 8 bits, the elements of `type` for each value times `factor`.
template <DataType Type>
__device__ LaneRun<Type> run_of(const LaneValues& values, DataType type, float factor) {
  const auto word = [&](int i) {
    if constexpr (is_8_bit(Type)) {
      return word_of(type, {values[4 * i] * factor, values[4 * i + 1] * factor, values[4 * i + 2] * factor,
                            values[4 * i + 3] * factor});
    } else {
      return pair_of<WideOf<Type>>(values[2 * i], values[2 * i + 1]);
    }
  };
  LaneRun<Type> run;
#pragma unroll
  for (std::size_t i = 0; i < run.size(); ++i)
    run[i] = {word(4 * i), word(4 * i + 1), word(4 * i + 2), word(4 * i + 3)};
  return run;
}

/// values += scale * run
template <DataType Type>
__device__ void add_run(const LaneRun<Type>& run, float scale, LaneValues& values) {
#pragma unroll
  for (int i = 0; i < lane_channels; ++i) {
    if constexpr (is_8_bit(Type))
      values[i] += scale * elements_of(Type, word_at(run, i / 4))[i % 4];
    else
      values[i] += unpack<WideOf<Type>>(run[i / pack_size])[i % pack_size];
  }
}

__device__ inline LaneValues rectified(LaneValues values) {
#pragma unroll
  for (float& value : values) value = fmaxf(value, 0.0F);
  return values;
}

/// What a fused kernel needs of each of its convolutions.
struct SquareConv {
  SquareConv() = default;
  explicit SquareConv(const Arguments& arguments)
      : weight(arguments.weight), bias(arguments.bias), scales(arguments.scales) {}

  const void* weight = nullptr;
  const void* bias = nullptr;
  Scales scales;
};

/// Turns the sums of the lane's run into values, with their bias.
template <DataType Type>
class RunScaling {
 public:
  __device__ RunScaling(const SquareConv& conv, int first_channel) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = first_channel + lane_channel() + half * pack_size;
      if constexpr (is_8_bit(Type)) scales_[half] = load_pack(conv.scales.sums + channel, pack_size, true);
      bias_[half] = load_pack(static_cast<const WideOf<Type>*>(conv.bias) + channel, pack_size, true);
    }
  }

  __device__ LaneValues operator()(const std::array<SumOf<Type>, lane_channels>& sums) const {
    LaneValues values;
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) {
      const float scale = is_8_bit(Type) ? scales_[i / pack_size][i % pack_size] : 1.0F;
      values[i] = static_cast<float>(sums[i]) * scale + bias_[i / pack_size][i % pack_size];
    }
    return values;
  }

 private:
  std::array<Pack, 2> scales_{};
  std::array<Pack, 2> bias_;
};

/// Runs in shared memory. The chunks of a run lie in planes, so that neighbouring runs share no bank.
template <DataType Type>
struct SharedRuns {
  static constexpr int bytes_for(int runs) { return runs * sizeof(LaneRun<Type>); }

  [[nodiscard]] __device__ LaneRun<Type> load(int index) const {
    LaneRun<Type> run;
#pragma unroll
    for (std::size_t plane = 0; plane < run.size(); ++plane) run[plane] = load_shared(place(index, plane));
    return run;
  }
  __device__ void store(int index, const LaneRun<Type>& run) const {
#pragma unroll
    for (std::size_t plane = 0; plane < run.size(); ++plane) store_shared(place(index, plane), run[plane]);
  }
  [[nodiscard]] __device__ Shared place(int index, int plane) const {
    return first + (plane * count + index) * sizeof(uint4);
  }

  Shared first;
  int count;
};

enum class Multiplier : std::uint8_t { warps, warpgroups };

/// The weights, from the start of the shared memory on. A square has 64 rows, each with 64 elements of the
/// depth, and lies in a slab as a tile's weights do. In 8 bits two squares share a slab.
template <DataType Type, Multiplier By>
struct Squares {
  static constexpr bool is_compiled =
      By == Multiplier::warpgroups ? compiling_warpgroups : compiling_mma(Type);
  static constexpr int row_chunks = square_channels * size_of(Type) / sizeof(uint4);
  static constexpr int in_a_slab = slab_chunks / row_chunks;

  static constexpr int bytes_for(int squares) {
    return ceil_div(squares, in_a_slab) * square_channels * slab_bytes;
  }

  /// The squares of a convolution go through its depth, and then on to its next 64 channels.
  __device__ static void load(int first_square, const SquareConv& conv, int depth_squares,
                              int channel_squares) {
    for (int item = threadIdx.x; item < depth_squares * channel_squares * square_channels;
         item += blockDim.x) {
      const int row = item % square_channels;
      const int own = item / square_channels;
      const int channel = own / depth_squares * square_channels + channel_of_row(row);
      using Row = std::array<uint4, row_chunks>;
      const Row words = static_cast<const Row*>(conv.weight)[channel * depth_squares + own % depth_squares];
      const int square = first_square + own;
#pragma unroll
      for (int chunk = 0; chunk < row_chunks; ++chunk) {
        const auto of_lane = [&](int lane) { return word_at(words, lane * row_chunks + chunk); };
        store_shared(slab_of(square) + swizzled(row, first_chunk(square) + chunk),
                     {of_lane(0), of_lane(1), of_lane(2), of_lane(3)});
      }
    }
  }

  /// The whole block calls it once the squares are loaded.
  __device__ static void publish() {
    if constexpr (By == Multiplier::warpgroups) publish_copies();
    __syncthreads();
  }

  /// Adds the product of each of `runs` with its square, from `first_square` on. Whole warpgroups call it.
  template <std::size_t Count>
  __device__ static void multiply(const std::array<LaneRuns<Type>, Count>& runs, int first_square,
                                  SquareSums<Type>& sums) {
    constexpr int steps = row_chunks / 2;
    std::array<std::array<std::array<std::uint32_t, 4>, steps>, Count> factors;
#pragma unroll
    for (std::size_t i = 0; i < Count * steps * 4; ++i)
      factors[i / 4 / steps][i / 4 % steps][i % 4] = word_at(runs[i / 4 / steps][i % 2], i / 2 % (2 * steps));
    if constexpr (By == Multiplier::warpgroups) {
      pin_all(factors);
      pin_each(sums);
      begin_products();
    }
#pragma unroll
    for (std::size_t i = 0; i < Count * steps; ++i)
      multiply_step(factors[i / steps][i % steps], first_square + i / steps, 2 * (i % steps), sums);
    if constexpr (By == Multiplier::warpgroups) {
      end_products();
      await_products();
      pin_each(sums);
    }
  }

 private:
  __device__ static Shared slab_of(int square) {
    return dynamic_shared() + square / in_a_slab * square_channels * slab_bytes;
  }
  __device__ static int first_chunk(int square) { return square % in_a_slab * row_chunks; }

  __device__ static void multiply_step(const std::array<std::uint32_t, 4>& factor, int square, int chunk,
                                       SquareSums<Type>& sums) {
    chunk += first_chunk(square);
    if constexpr (By == Multiplier::warpgroups) {
      warpgroup_multiply_add<Type>(factor, slab_of(square) + chunk * sizeof(uint4), sums);
    } else {
      const int lane = threadIdx.x % warp_size;
#pragma unroll
      for (std::size_t tile = 0; tile < sums.size(); tile += 2) {
        const auto b = load_matrices(slab_of(square) + 8 * tile * slab_bytes +
                                     swizzled(lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
        multiply_add<Type>(factor, {b[0], b[1]}, sums[tile]);
        multiply_add<Type>(factor, {b[2], b[3]}, sums[tile + 1]);
      }
    }
  }
};

/// Calls `use` with a `Multiplier` as a template argument, and its name, for each that `gpu` has.
template <class Use>
void for_multipliers(const DeviceInfo& gpu, const Use& use) {
  if (gpu.compute_capability == 90) use.template operator()<Multiplier::warpgroups>("warpgroups");
  use.template operator()<Multiplier::warps>("warps");
}

}  // namespace hpinfer::kernels::cuda

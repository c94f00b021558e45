// The sums of up to eight rows, at the speed at which the weights can be read.
//
// A block takes 16 output channels, and its warps share the depth. The weights go straight from memory to the
// tensor cores' registers, 16 bytes to a lane. That shuffles the depth, but alike for both factors.
#pragma once

#include "kernels/cuda/kernel.cuh"

namespace hpinfer::kernels::cuda {

constexpr int few_rows = 8;
constexpr int block_channels = 16;
constexpr int most_depth_warps = 8;
/// A warp reads this many times 64 adjacent bytes of each channel at once.
constexpr int run_steps = 4;
constexpr int run_chunks = run_steps * 4;

/// A warp's share of the weights. Lanes 4 i to 4 i + 3 name the channels i and i + 8, and row i.
template <DataType Type>
class WeightStream {
 public:
  /// The first weights are on their way from now on.
  __device__ WeightStream(const uint4* top, const uint4* bottom, int chunks)
      : top_(top), bottom_(bottom), chunks_(chunks), ahead_(weights_at(threadIdx.y * run_chunks)) {}

  /// A row that is not `used` counts as zeros, and is not read.
  __device__ std::array<SumOf<Type>, 4> times(const uint4* input, bool used) {
    const int stride = blockDim.y * run_chunks;
    std::array<SumOf<Type>, 4> sums{};
    for (int first = threadIdx.y * run_chunks; first < chunks_; first += stride) {
      const auto [top, bottom] = ahead_;
      ahead_ = weights_at(first + stride);
      const DepthRun row =
          load_run(input, first, used ? chunks_ : 0, [](const uint4* from) { return *from; });
#pragma unroll
      for (int i = 0; i < run_steps; ++i) {
        multiply_add<Type>({top[i].x, bottom[i].x, top[i].y, bottom[i].y}, {row[i].x, row[i].y}, sums);
        multiply_add<Type>({top[i].z, bottom[i].z, top[i].w, bottom[i].w}, {row[i].z, row[i].w}, sums);
      }
    }
    return sums;
  }

 private:
  using DepthRun = std::array<uint4, run_steps>;

  /// Zeros past the end of the row.
  template <class Load>
  __device__ static DepthRun load_run(const uint4* row, int first, int chunks, const Load& load) {
    DepthRun run;
#pragma unroll
    for (int step = 0; step < run_steps; ++step) {
      const int chunk = first + 4 * step + threadIdx.x % 4;
      run[step] = chunk < chunks ? load(row + chunk) : uint4{};
    }
    return run;
  }

  [[nodiscard]] __device__ std::array<DepthRun, 2> weights_at(int first) const {
    const auto once = [](const uint4* from) { return load_once(from); };
    return {load_run(top_, first, chunks_, once), load_run(bottom_, first, chunks_, once)};
  }

  const uint4* top_;
  const uint4* bottom_;
  int chunks_;
  std::array<DepthRun, 2> ahead_;
};

/// Where the warps' sums meet, in shared memory. An item is row * `block_channels` + channel.
template <class Sum>
struct alignas(16) DepthParts {
  /// The whole block calls it, with sums that lie as those of `multiply_add`.
  __device__ void share(const std::array<Sum, 4>& sums) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      by_warp[threadIdx.y][(threadIdx.x % 4 * 2 + i % 2) * block_channels + i / 2 * 8 + threadIdx.x / 4] =
          sums[i];
    __syncthreads();
  }

  [[nodiscard]] __device__ float total(int item) const { return totals<1>(item)[0]; }

  /// Of `Count` adjacent items.
  template <int Count>
  [[nodiscard]] __device__ std::array<float, Count> totals(int first) const {
    std::array<Sum, Count> sums{};
#pragma unroll 2
    for (unsigned warp = 0; warp < blockDim.y; ++warp)
#pragma unroll
      for (int i = 0; i < Count; ++i) sums[i] += by_warp[warp][first + i];
    std::array<float, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = static_cast<float>(sums[i]);
    return values;
  }

  std::array<std::array<Sum, few_rows * block_channels>, most_depth_warps> by_warp;
};

}  // namespace hpinfer::kernels::cuda

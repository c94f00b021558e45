// A product of up to eight rows, as in decoding, whose time is that of reading the weights.
//
// A block takes 16 output channels, and its warps share the depth. The weights go straight from memory to the
// tensor cores' registers, 16 bytes to a lane. That shuffles the depth, but alike for both factors.
#include <string>

#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int few_rows = 8;
constexpr int block_channels = 16;
constexpr int most_depth_warps = 8;
/// A warp reads this many times 64 adjacent bytes of each channel at once.
constexpr int run_steps = 4;
constexpr int run_chunks = run_steps * 4;

using DepthRun = std::array<uint4, run_steps>;

/// Zeros past the end of the row.
template <class Load>
__device__ DepthRun load_run(const uint4* row, int first, int chunks, const Load& load) {
  DepthRun run;
#pragma unroll
  for (int step = 0; step < run_steps; ++step) {
    const int chunk = first + 4 * step + threadIdx.x % 4;
    run[step] = chunk < chunks ? load(row + chunk) : uint4{};
  }
  return run;
}

template <DataType Type>
__device__ std::array<SumOf<Type>, 4> sum_own_depth(const ConvProblem& p, const Arguments& arguments) {
  const int chunks = p.in_channels * size_of(Type) / sizeof(uint4);
  const int group = threadIdx.x / 4;
  const auto weights_at = [&](int half, int first) {
    const std::int64_t channel =
        std::min<int>(blockIdx.x * block_channels + half * 8 + group, p.out_channels - 1);
    return load_run(static_cast<const uint4*>(arguments.weight) + channel * chunks, first, chunks,
                    [](const uint4* from) { return load_once(from); });
  };
  const int stride = blockDim.y * run_chunks;
  int first = threadIdx.y * run_chunks;
  std::array ahead{weights_at(0, first), weights_at(1, first)};
  await_earlier_kernels();
  const uint4* input = static_cast<const uint4*>(arguments.operands.input) + group * chunks;
  std::array<SumOf<Type>, 4> sums{};
  for (; first < chunks; first += stride) {
    const auto [top, bottom] = ahead;
    ahead = {weights_at(0, first + stride), weights_at(1, first + stride)};
    const DepthRun row =
        load_run(input, first, group < p.samples ? chunks : 0, [](const uint4* from) { return *from; });
#pragma unroll
    for (int i = 0; i < run_steps; ++i) {
      multiply_add<Type>({top[i].x, bottom[i].x, top[i].y, bottom[i].y}, {row[i].x, row[i].y}, sums);
      multiply_add<Type>({top[i].z, bottom[i].z, top[i].w, bottom[i].w}, {row[i].z, row[i].w}, sums);
    }
  }
  return sums;
}

template <DataType Type>
__global__ void __launch_bounds__(most_depth_warps* warp_size)
    multiply_few_rows(ConvProblem p, Arguments arguments) {
  if constexpr (compiling_mma(Type)) {
    __shared__ std::array<std::array<SumOf<Type>, few_rows * block_channels>, most_depth_warps> parts;
    const auto sums = sum_own_depth<Type>(p, arguments);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      parts[threadIdx.y][(threadIdx.x % 4 * 2 + i % 2) * block_channels + i / 2 * 8 + threadIdx.x / 4] =
          sums[i];
    __syncthreads();
    for (int item = threadIdx.y * warp_size + threadIdx.x; item < p.samples * block_channels;
         item += blockDim.y * warp_size) {
      const int channel = blockIdx.x * block_channels + item % block_channels;
      if (channel >= p.out_channels) continue;
      SumOf<Type> sum = 0;
      for (unsigned warp = 0; warp < blockDim.y; ++warp) sum += parts[warp][item];
      const std::int64_t output = std::int64_t{item / block_channels} * p.out_channels + channel;
      store_element(finish(static_cast<float>(sum), output, channel, p, arguments), p.output_type,
                    arguments.operands.output, output);
    }
  }
}

using FewRowsKernel = void (*)(ConvProblem, Arguments);

/// Null where there is none.
FewRowsKernel few_rows_kernel(DataType type) {
  if (type == DataType::fp16) return multiply_few_rows<DataType::fp16>;
  if (type == DataType::bf16) return multiply_few_rows<DataType::bf16>;
  if (type == DataType::fp8) return multiply_few_rows<DataType::fp8>;
  return type == DataType::int8 ? multiply_few_rows<DataType::int8> : nullptr;
}

}  // namespace

Candidates few_rows_plans(const ConvProblem& problem) {
  const FewRowsKernel kernel = few_rows_kernel(problem.type);
  if (kernel == nullptr || !problem.is_matrix_product() || problem.in_size > 1 ||
      problem.samples > few_rows || problem.in_channels * size_of(problem.type) % sizeof(uint4) != 0 ||
      !has_mma(problem.type, architecture_of(kernel)))
    return {};
  Candidates candidates;
  for (int warps = most_depth_warps; warps >= 2; warps /= 2) {
    const Geometry geometry{dim3(ceil_div(problem.out_channels, block_channels)), dim3(warp_size, warps)};
    const auto plan = [=](const Arguments& arguments, Stream& stream) {
      launch("multiply_few_rows", kernel, geometry.started_early(), stream, problem, arguments);
    };
    candidates.push_back(
        {"own few rows, warps " + std::to_string(warps), [plan] { return KernelPlan(plan); }});
  }
  return candidates;
}

}  // namespace hpinfer::kernels::cuda

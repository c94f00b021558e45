// A product of up to eight rows, as in decoding, whose time is that of reading the weights.
#include <string>

#include "kernels/cuda/conv_kernels.hpp"
#include "kernels/cuda/few_rows.cuh"
#include "kernels/cuda/finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

template <DataType Type>
__device__ std::array<SumOf<Type>, 4> sum_own_depth(const ConvProblem& p, const Arguments& arguments) {
  const int chunks = p.in_channels * size_of(Type) / sizeof(uint4);
  const int group = threadIdx.x / 4;
  const auto weights_of = [&](int half) {
    const std::int64_t channel =
        std::min<int>(blockIdx.x * block_channels + half * 8 + group, p.out_channels - 1);
    return static_cast<const uint4*>(arguments.weight) + channel * chunks;
  };
  WeightStream<Type> weights(weights_of(0), weights_of(1), chunks);
  await_earlier_kernels();
  return weights.times(static_cast<const uint4*>(arguments.operands.input) + group * chunks,
                       group < p.samples);
}

template <DataType Type>
__global__ void __launch_bounds__(most_depth_warps* warp_size)
    multiply_few_rows(ConvProblem p, Arguments arguments) {
  if constexpr (compiling_mma(Type)) {
    __shared__ DepthParts<SumOf<Type>> parts;
    parts.share(sum_own_depth<Type>(p, arguments));
    for (int item = threadIdx.y * warp_size + threadIdx.x; item < p.samples * block_channels;
         item += blockDim.y * warp_size) {
      const int channel = blockIdx.x * block_channels + item % block_channels;
      if (channel >= p.out_channels) continue;
      const std::int64_t output = std::int64_t{item / block_channels} * p.out_channels + channel;
      store_element(finish(parts.total(item), output, channel, p, arguments), p.output_type,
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
    candidates.push_back(ready_plan("own few rows, warps " + std::to_string(warps), plan));
  }
  return candidates;
}

}  // namespace hpinfer::kernels::cuda

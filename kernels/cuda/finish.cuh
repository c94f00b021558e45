// What follows the sums of a convolution or matrix product.
#pragma once

#include <numbers>

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// In the tanh form, as cuBLASLt has it.
__device__ inline float gelu(float x) {
  constexpr float slope = -2 * 0.7978845608F * std::numbers::log2e_v<float>;
  return __fdividef(x, 1.0F + quick_exp2(x * (slope + slope * 0.044715F * x * x)));
}

__device__ inline float silu(float x) {
  return __fdividef(x, 1.0F + quick_exp2(-std::numbers::log2e_v<float> * x));
}

/// One element of the output from its sum, not yet rounded.
__device__ inline float finish(float sum, std::int64_t output, int channel, const ConvProblem& p,
                               const Arguments& arguments) {
  const Scales& scales = arguments.scales;
  if (scales.sums) sum *= scales.sums[channel];
  if (p.residual) sum += scales.residual * load_element(p.residual_type, arguments.operands.residual, output);
  if (p.bias) sum += load_element(p.bias_type(), arguments.bias, channel);
  if (p.activation == Activation::relu) sum = fmaxf(sum, 0.0F);
  return scales.output_factor * (p.activation == Activation::gelu ? gelu(sum) : sum);
}

}  // namespace hpinfer::kernels::cuda

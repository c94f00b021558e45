#include "kernels/cuda/library_passes.hpp"

#include "kernels/cuda/finish.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// A block for each row of a padded image. Flipping a byte's top bit takes 128 from it.
__global__ void pad_and_shift(ConvProblem p, const uint4* images, uint4* copy) {
  constexpr std::uint32_t top_bits = 0x80808080U;
  const int size = p.in_size + 2 * p.padding;
  const int pixel_vectors = p.in_channels / static_cast<int>(sizeof(uint4));
  const int row_vectors = p.in_size * pixel_vectors;
  const int y = static_cast<int>(blockIdx.x % size) - p.padding;
  const std::int64_t image_row = std::int64_t{blockIdx.x / size} * p.in_size + y;
  for (int place = threadIdx.x; place < size * pixel_vectors; place += blockDim.x) {
    const int x = place - p.padding * pixel_vectors;
    const bool inside = y >= 0 && y < p.in_size && x >= 0 && x < row_vectors;
    const uint4 bytes = inside ? images[image_row * row_vectors + x] : uint4{};
    copy[std::int64_t{blockIdx.x} * size * pixel_vectors + place] = {bytes.x ^ top_bits, bytes.y ^ top_bits,
                                                                     bytes.z ^ top_bits, bytes.w ^ top_bits};
  }
}

/// A thread for each pack of outputs.
__global__ void finish_sum_packs(ConvProblem p, const std::int32_t* sums, Arguments arguments,
                                 Output output) {
  const int channel = (blockIdx.y * blockDim.x + threadIdx.x) * pack_size;
  if (channel >= p.out_channels) return;
  const std::int64_t first = std::int64_t{blockIdx.x} * p.out_channels + channel;
  const auto halves = [](const void* tensor, std::int64_t index) {
    return load_pack(static_cast<const __half*>(tensor) + index, pack_size, true);
  };
  Pack values = load_pack(sums + first, pack_size, true);
  const Pack scales = load_pack(arguments.scales.sums + channel, pack_size, true);
  const Pack bias = p.bias ? halves(arguments.bias, channel) : Pack{};
  Pack residual{};
  if (p.residual) {
    residual = is_8_bit(p.residual_type) ? load_bytes(p.residual_type, arguments.operands.residual, first)
                                         : halves(arguments.operands.residual, first);
  }
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    values[i] = values[i] * scales[i] + bias[i] + arguments.scales.residual * residual[i];
    if (p.activation == Activation::relu) values[i] = fmaxf(values[i], 0.0F);
    if (p.activation == Activation::gelu) values[i] = gelu(values[i]);
  }
  store_output<__half>(values, output, first);
}

}  // namespace

void copy_as_signed(const ConvProblem& problem, const void* images, void* copy, Stream& stream) {
  const int size = problem.in_size + 2 * problem.padding;
  launch("pad_and_shift", pad_and_shift,
         {dim3(problem.samples * size), dim3(threads_for(size * problem.in_channels / sizeof(uint4), 256))},
         stream, problem, static_cast<const uint4*>(images), static_cast<uint4*>(copy));
}

void finish_integer_sums(const ConvProblem& problem, const std::int32_t* sums, const Arguments& arguments,
                         Stream& stream) {
  void* const to = arguments.operands.output;
  const Output output = is_8_bit(problem.output_type)
                            ? Output{nullptr, to, problem.output_type, arguments.scales.output_factor}
                            : Output{to};
  launch("finish_sum_packs", finish_sum_packs,
         by_rows(problem.out_pixels(), packs_in(problem.out_channels), 256), stream, problem, sums, arguments,
         output);
}

}  // namespace hpinfer::kernels::cuda

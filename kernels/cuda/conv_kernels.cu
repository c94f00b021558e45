#include "kernels/cuda/conv_kernels.hpp"

#include "kernels/cuda/dots.cuh"
#include "kernels/cuda/elements.hpp"
#include "kernels/cuda/finish.cuh"
#include "kernels/cuda/fold.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// A whole warp works out one output of the bare problem.
template <class T>
__device__ float convolve_one(std::int64_t pixel, std::int64_t channel, const ConvProblem& p,
                              const Arguments& arguments) {
  const std::int64_t sample = pixel / (p.out_size * p.out_size);
  const int place = pixel - sample * p.out_size * p.out_size;
  const int top = place / p.out_size * p.stride - p.padding;
  const int left = place % p.out_size * p.stride - p.padding;
  const T* image =
      static_cast<const T*>(arguments.operands.input) + sample * p.in_size * p.in_size * p.in_channels;
  const T* tap = static_cast<const T*>(arguments.weight) + channel * p.kernel * p.kernel * p.in_channels;
  float sum = 0;
  for (int y = top; y < top + p.kernel; ++y)
    for (int x = left; x < left + p.kernel; ++x, tap += p.in_channels)
      if (y >= 0 && y < p.in_size && x >= 0 && x < p.in_size)
        sum += partial_dot(p.type, image + (y * p.in_size + x) * p.in_channels, tap, p.in_channels);
  return lane_sum(sum);
}

/// Writes to `spot_values` if there are any, and else the whole output.
template <class T>
__global__ void direct_conv(ConvProblem p, Arguments arguments, float* spot_values) {
  const Spots spots{p.outputs()};
  const std::int64_t count = spot_values ? spots.count() : p.outputs();
  for (std::int64_t i = grid_thread() / warp_size; i < count; i += grid_threads() / warp_size) {
    const std::int64_t output = spot_values ? spots[i] : i;
    const int channel = output % p.out_channels;
    const float value = finish(convolve_one<T>(output / p.out_channels, channel, p, arguments), output,
                               channel, p, arguments);
    if (threadIdx.x % warp_size != 0) continue;
    if (spot_values)
      spot_values[i] = value;
    else
      store_element(value, p.output_type, arguments.operands.output, i);
  }
}

__global__ void finish_outputs(ConvProblem p, Arguments arguments) {
  void* output = arguments.operands.output;
  for (std::int64_t i = grid_thread(); i < p.outputs(); i += grid_threads())
    store_element(finish(load_element(p.output_type, output, i), i, i % p.out_channels, p, arguments),
                  p.output_type, output, i);
}

/// A block for each row of a folded image. A folded pixel is `stride` runs of 3 * `stride` bytes, each
/// from one row of the image.
template <class T>
__global__ void fold_rows(Fold fold, const std::uint8_t* __restrict__ images, Output to) {
  const int row_bytes = 3 * fold.image_size;
  const int run_bytes = 3 * fold.stride;
  const std::uint8_t* image = images + std::int64_t{blockIdx.x / fold.size} * fold.image_size * row_bytes;
  const int top = static_cast<int>(blockIdx.x % fold.size) * fold.stride - fold.padding;
  const int row_elements = fold.size * fold.channels;
  for (int first = threadIdx.x * pack_size; first < row_elements; first += blockDim.x * pack_size) {
    const int left = (first / fold.channels * fold.stride - fold.padding) * 3;
    int run = first % fold.channels / run_bytes;
    int byte = first % fold.channels % run_bytes;
    Pack pack;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const int y = top + run;
      const int x = left + byte;
      const bool inside = run < fold.stride && y >= 0 && y < fold.image_size && x >= 0 && x < row_bytes;
      pack[i] = inside ? fold.normalise(image[y * row_bytes + x], byte % 3) : 0.0F;
      if (++byte == run_bytes) {
        byte = 0;
        ++run;
      }
    }
    store_output<T>(pack, to, std::int64_t{blockIdx.x} * row_elements + first);
  }
}

void launch_direct(const ConvProblem& p, const Arguments& arguments, std::int64_t outputs, float* spot_values,
                   Stream& stream) {
  const auto with_input = [&]<class T>(T) {
    launch("direct_conv", direct_conv<T>, striding(outputs * warp_size), stream, p, arguments, spot_values);
  };
  is_8_bit(p.type) ? with_input(std::uint8_t{}) : with_type(p.type, with_input);
}

}  // namespace

void convolve_directly(const ConvProblem& problem, const Arguments& arguments, Stream& stream) {
  launch_direct(problem, arguments, problem.outputs(), nullptr, stream);
}

void convolve_at_spots(const ConvProblem& problem, const Arguments& arguments, float* values,
                       Stream& stream) {
  launch_direct(problem, arguments, Spots{problem.outputs()}.count(), values, stream);
}

void finish_conv(const ConvProblem& problem, const Arguments& arguments, Stream& stream) {
  launch("finish_outputs", finish_outputs, striding(problem.outputs()), stream, problem, arguments);
}

void fold_images(const ImageConv& op, const ConvProblem& problem, const void* images, const Output& to,
                 Stream& stream) {
  const Fold fold(op, problem);
  const Geometry geometry{dim3(problem.samples * fold.size),
                          dim3(threads_for(packs_in(fold.size * fold.channels), 256))};
  with_type(to.narrow ? DataType::fp16 : problem.type, [&]<class T>(T) {
    launch("fold_rows", fold_rows<T>, geometry, stream, fold, static_cast<const std::uint8_t*>(images), to);
  });
}

}  // namespace hpinfer::kernels::cuda

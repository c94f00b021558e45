// Ops with their shapes filled in, as kernels and libraries take them. Plain values, with no weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cuda {

/// Ends the key of a problem whose plans may count on only so many multiprocessors; 0 stands for all.
std::string processors_suffix(int processors);

/// `Conv`, and `Linear` as a convolution of images of one pixel.
struct ConvProblem {
  DataType type = DataType::fp16;  ///< of the input
  DataType output_type = DataType::fp16;
  DataType residual_type = DataType::fp16;
  int samples = 0;
  int in_size = 1;
  int out_size = 1;
  int in_channels = 0;
  int out_channels = 0;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  bool bias = true;
  bool residual = false;
  Activation activation = Activation::none;
  int processors = 0;  ///< the multiprocessors that a plan may count on; 0 for all

  [[nodiscard]] constexpr DataType bias_type() const {
    return is_8_bit(output_type) ? DataType::fp16 : output_type;
  }
  [[nodiscard]] constexpr std::int64_t out_pixels() const {
    return std::int64_t{samples} * out_size * out_size;
  }
  [[nodiscard]] constexpr std::int64_t outputs() const { return out_pixels() * out_channels; }
  [[nodiscard]] std::int64_t weights() const {
    return std::int64_t{out_channels} * kernel * kernel * in_channels;
  }
  [[nodiscard]] constexpr bool is_matrix_product() const {
    return kernel == 1 && stride == 1 && padding == 0;
  }
  /// Without residual, bias and activation.
  [[nodiscard]] ConvProblem bare() const;
  [[nodiscard]] std::string key() const;
};

ConvProblem problem_of(const Conv& op, const Formats& formats, const Shape& shape);
ConvProblem problem_of(const Linear& op, const Formats& formats, const Shape& shape);

/// The same convolution with stride 1 and no padding, of images that are padded beforehand and folded:
/// a square of stride x stride pixels becomes one pixel, with its channels filled up to a multiple of 16
/// bytes. Tensor cores need that multiple, and for ResNet's stem this takes 256 products where 7 x 7 x 8
/// takes 392.
Conv folded(const ImageConv& op, DataType type);

/// In fp8 the packed rows of Q, K and V have one scale, the output is in fp8 too, and `Scales::sums` points
/// to two floats on the device: that scale, and the output's factor. `Scales::shared_sum` is that scale too.
struct AttentionProblem {
  DataType type = DataType::fp16;  ///< of the input
  int samples = 0;
  int longest = 0;
  int heads = 0;
  int head_size = 0;
  float scale = 0;
  DataType output_type = type;
  int processors = 0;  ///< as in `ConvProblem`

  [[nodiscard]] constexpr int width() const { return heads * head_size; }
  [[nodiscard]] std::string key() const;
};

AttentionProblem problem_of(const Attention& op, const Formats& formats, const Shape& shape);

/// `Operands::starts` as cuDNN takes it. It lies in the scratch memory, after the workspace.
struct RaggedIndex {
  std::int64_t* input_offsets = nullptr;   ///< samples + 1, in elements
  std::int64_t* output_offsets = nullptr;  ///< samples + 1, in elements
  std::int32_t* lengths = nullptr;

  static std::size_t scratch_bytes(int samples);
  static RaggedIndex in(void* scratch, int samples);
};

}  // namespace hpinfer::kernels::cuda

#include "kernels/cuda/problems.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cuda/plan.hpp"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int colours = 3;

const char* suffix_of(Activation activation) {
  return std::array{"", " relu", " gelu"}.at(static_cast<int>(activation));
}

std::vector<float> fold_filters(const Conv& plain, int kernel, int channels) {
  std::vector<float> filters(plain.weight.count);
  plain.weight.read(0, filters);
  std::vector<float> result(std::int64_t{plain.out_channels} * kernel * kernel * channels);
  const int stride = plain.stride;
  const float* from = filters.data();
  for (int filter = 0; filter < plain.out_channels; ++filter)
    for (int y = 0; y < plain.kernel; ++y)
      for (int x = 0; x < plain.kernel; ++x, from += colours) {
        const int tap = (filter * kernel + y / stride) * kernel + x / stride;
        const int channel = (y % stride * stride + x % stride) * colours;
        std::copy_n(from, colours, &result[tap * channels + channel]);
      }
  return result;
}

std::size_t index_array_bytes(int samples) { return aligned((samples + 1) * sizeof(std::int64_t)); }

}  // namespace

std::string processors_suffix(int processors) {
  return processors == 0 ? "" : fmt::format(" on {} multiprocessors", processors);
}

ConvProblem ConvProblem::bare() const {
  ConvProblem result = *this;
  result.bias = result.residual = false;
  result.activation = Activation::none;
  return result;
}

std::string ConvProblem::key() const {
  return fmt::format("conv {} {}x{}x{}x{} to {} {} kernel {} stride {} padding {}{}{}{}{}", name_of(type),
                     samples, in_size, in_size, in_channels, name_of(output_type), out_channels, kernel,
                     stride, padding, bias ? "" : " no bias",
                     residual ? fmt::format(" residual {}", name_of(residual_type)) : "",
                     suffix_of(activation), processors_suffix(processors));
}

ConvProblem problem_of(const Conv& op, const Formats& formats, const Shape& shape) {
  return {.type = formats.input.type,
          .output_type = formats.output.type,
          .residual_type = formats.residual.type,
          .samples = shape.samples,
          .in_size = op.in_size,
          .out_size = op.out_size(),
          .in_channels = op.in_channels,
          .out_channels = op.out_channels,
          .kernel = op.kernel,
          .stride = op.stride,
          .padding = op.padding,
          .residual = op.residual,
          .activation = op.activation};
}

ConvProblem problem_of(const Linear& op, const Formats& formats, const Shape& shape) {
  return {.type = formats.input.type,
          .output_type = op.fp32_output ? DataType::fp32 : formats.output.type,
          .residual_type = formats.residual.type,
          .samples = shape.rows,
          .in_channels = op.in_features,
          .out_channels = op.out_features,
          .bias = op.bias.count != 0,
          .residual = op.residual,
          .activation = op.activation};
}

Conv folded(const ImageConv& op, DataType type) {
  const int step = is_8_bit(type) ? 16 : 8;
  const Conv& plain = op.conv;
  Conv conv = plain;
  conv.kernel = (plain.kernel + plain.stride - 1) / plain.stride;
  conv.in_size = plain.out_size() + conv.kernel - 1;
  conv.in_channels = (plain.stride * plain.stride * colours + step - 1) / step * step;
  conv.stride = 1;
  conv.padding = 0;
  conv.weight.count = std::int64_t{conv.out_channels} * conv.kernel * conv.kernel * conv.in_channels;
  conv.weight.seeded.clear();
  conv.weight.read = [plain, kernel = conv.kernel, channels = conv.in_channels](std::int64_t first,
                                                                                std::span<float> out) {
    std::copy_n(fold_filters(plain, kernel, channels).begin() + first, out.size(), out.begin());
  };
  return conv;
}

std::string AttentionProblem::key() const {
  return fmt::format("attention {} {}x{} heads {}x{} scale {} to {}{}", name_of(type), samples, longest,
                     heads, head_size, scale, name_of(output_type), processors_suffix(processors));
}

AttentionProblem problem_of(const Attention& op, const Formats& formats, const Shape& shape) {
  return {.type = formats.input.narrow() ? formats.input.type : formats.wide,
          .samples = shape.samples,
          .longest = shape.longest,
          .heads = op.heads,
          .head_size = op.head_size,
          .scale = op.scale,
          .output_type = formats.output.type};
}

std::size_t RaggedIndex::scratch_bytes(int samples) {
  return workspace_bytes + 3 * index_array_bytes(samples);
}

RaggedIndex RaggedIndex::in(void* scratch, int samples) {
  const auto array = [&](int index) {
    return static_cast<std::byte*>(scratch) + workspace_bytes + index * index_array_bytes(samples);
  };
  return {.input_offsets = reinterpret_cast<std::int64_t*>(array(0)),
          .output_offsets = reinterpret_cast<std::int64_t*>(array(1)),
          .lengths = reinterpret_cast<std::int32_t*>(array(2))};
}

}  // namespace hpinfer::kernels::cuda

#include "kernels/conformance/cases.hpp"

#include <cmath>
#include <utility>

#include "kernels/conformance/draws.hpp"

namespace hpinfer::kernels::conformance {
namespace {

class CaseMaker : Draws {
 public:
  using Draws::Draws;

  OpCase conv(std::string name, Conv op) {
    add_weights(op);
    OpCase made = images(std::move(name), op, op.out_size() * op.out_size() * op.out_channels);
    made.input = rows(made, op.in_size * op.in_size * op.in_channels);
    if (op.residual) made.residual = rows(made, made.outputs_per_row);
    return made;
  }

  OpCase image_conv(std::string name, Conv op) {
    add_weights(op);
    OpCase made = images(std::move(name), ImageConv{{0.485F, 0.456F, 0.406F}, {0.229F, 0.324F, 0.175F}, op},
                         op.out_size() * op.out_size() * op.out_channels);
    made.raw_input = bytes(made.shape.rows * op.in_size * op.in_size * op.in_channels);
    return made;
  }

  OpCase max_pool(std::string name, MaxPool op) {
    OpCase made = images(std::move(name), op, op.out_size() * op.out_size() * op.channels);
    // Mostly negative, so that padding with zeros would show.
    made.input = rows(made, op.in_size * op.in_size * op.channels, -1.5F);
    return made;
  }

  OpCase average_pool(std::string name, AveragePool op) {
    OpCase made = images(std::move(name), op, op.channels);
    made.input = rows(made, op.in_size * op.in_size * op.channels);
    return made;
  }

  OpCase linear(std::string name, Linear op) {
    op.weight = weights(op.out_features * op.in_features, 1 / std::sqrt(static_cast<float>(op.in_features)));
    op.bias = weights(op.out_features, 0.5F);
    OpCase made = text(std::move(name), op, op.out_features);
    made.input = rows(made, op.in_features);
    if (op.residual) made.residual = rows(made, op.out_features);
    if (op.fp32_output) made.output = Output::fp32;
    if (op.activation == Activation::gelu) made.leeway = 1e-3;
    return made;
  }

  OpCase layer_norm(std::string name, int width, float epsilon) {
    OpCase made = text(std::move(name), norm(width, epsilon), width);
    made.input = rows(made, width, 2);
    return made;
  }

  OpCase embed(std::string name, int width) {
    constexpr int vocabulary = 211;
    constexpr int longest = 128;
    const Embed op{vocabulary, longest, weights(vocabulary * width, 1), weights(longest * width, 1),
                   norm(width, 1e-12F)};
    OpCase made = text(std::move(name), op, width);
    std::vector<std::int32_t> tokens{-1, vocabulary, vocabulary - 1};
    while (std::cmp_less(tokens.size(), made.shape.rows)) tokens.push_back(below(vocabulary));
    made.raw_input = raw_bytes(tokens);
    return made;
  }

  /// `sharpness` is the deviation of the scores.
  OpCase attention(std::string name, int heads, int head_size, float sharpness) {
    const Attention op{heads, head_size, sharpness / std::sqrt(static_cast<float>(head_size))};
    OpCase made = text(std::move(name), op, heads * head_size);
    made.input = rows(made, 3 * made.outputs_per_row);
    return made;
  }

  OpCase checksum(std::string name, Checksum op) {
    OpCase made = op.words_per_row == 1 ? text(std::move(name), op, 0) : images(std::move(name), op, 0);
    made.raw_input = bytes(made.shape.rows * op.words_per_row * 4);
    made.output = Output::checksums;
    return made;
  }

  static OpCase hold(std::string name, Hold op) {
    OpCase made = images(std::move(name), op, 0);
    made.output = Output::none;
    return made;
  }

 private:
  static OpCase images(std::string name, Op op, std::size_t outputs_per_row) {
    return {.name = std::move(name),
            .op = std::move(op),
            .shape = {4, 4, 1},
            .starts = {0, 1, 2, 3, 3},
            .outputs_per_row = outputs_per_row};
  }

  void add_weights(Conv& op) {
    const int depth = op.kernel * op.kernel * op.in_channels;
    op.weight = weights(op.out_channels * depth, 1 / std::sqrt(static_cast<float>(depth)));
    op.bias = weights(op.out_channels, 0.5F);
  }

  LayerNorm norm(int width, float epsilon) {
    return {width, epsilon, weights(width, 0.25F, 1), weights(width, 0.25F)};
  }
};

}  // namespace

std::vector<OpCase> op_cases(DataType precision) {
  if (is_8_bit(precision)) return eight_bit_cases(op_cases(DataType::bf16), precision);
  using enum Activation;
  CaseMaker make(precision);
  // A Conv starts with its input size, input and output channels, kernel, stride and padding.
  std::vector cases{
      make.conv("conv 1x1 + relu", {14, 64, 32, 1, 1, 0, {}, {}, false, relu}),
      make.conv("conv 1x1 + residual + relu", {7, 32, 128, 1, 1, 0, {}, {}, true, relu}),
      make.conv("conv 1x1, stride 2", {14, 32, 64, 1, 2, 0}),
      make.conv("conv 3x3 + relu", {7, 64, 64, 3, 1, 1, {}, {}, false, relu}),
      make.conv("conv 3x3, stride 2 + relu", {14, 32, 48, 3, 2, 1, {}, {}, false, relu}),
      make.conv("conv 3x3, 144 to 208 channels + residual + relu",
                {5, 144, 208, 3, 1, 1, {}, {}, true, relu}),
      make.conv("conv 3x3 + residual", {9, 16, 24, 3, 1, 1, {}, {}, true, none}),
      make.image_conv("image conv 7x7, stride 2 + relu", {32, 3, 64, 7, 2, 3, {}, {}, false, relu}),
      make.max_pool("max pool, even size", {16, 64}),
      make.max_pool("max pool, odd size", {7, 24}),
      make.average_pool("average pool", {7, 136}),
      make.linear("linear", {128, 384}),
      make.linear("linear + gelu", {96, 256, {}, {}, false, gelu}),
      make.linear("linear + relu", {64, 72, {}, {}, false, relu}),
      make.linear("linear + residual", {512, 128, {}, {}, true, none}),
      make.linear("linear + residual + gelu", {64, 64, {}, {}, true, gelu}),
      make.linear("linear head, 2 outputs", {128, 2, {}, {}, false, none, true}),
      make.linear("linear head, 1000 outputs", {256, 1000, {}, {}, false, none, true}),
      make.layer_norm("layer norm, width 1024", 1024, 1e-12F),
      make.layer_norm("layer norm, width 72, large epsilon", 72, 0.5F),
      make.embed("embed", 96),
      make.attention("attention, head size 64", 3, 64, 1),
      make.attention("attention, head size 64, sharp", 2, 64, 30),
      make.attention("attention, head size 16", 4, 16, 3),
      make.checksum("checksum of tokens", {1}),
      make.checksum("checksum of images", {37632}),
      CaseMaker::hold("hold", {0.005}),
  };
  for (OpCase& each : decoder_cases(precision)) cases.push_back(std::move(each));
  for (OpCase& each : mixture_cases(precision)) cases.push_back(std::move(each));
  return cases;
}

}  // namespace hpinfer::kernels::conformance

#include "models/resnet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "models/graph_model.hpp"
#include "models/samples.hpp"

namespace hpinfer::models {
namespace {

using kernels::Activation;
using kernels::Conv;
using kernels::Weights;

/// The seeded gain of a block's last norm. More makes activations soar; less hides a skipped block.
constexpr float branch_gain = 0.5F;

/// One channel of a batch norm: y = scale * x + shift.
struct BatchNorm {
  Weights gain, bias, mean, variance;

  static float at(const Weights& weights, std::int64_t channel) {
    float value = 0;
    weights.read(channel, {&value, 1});
    return value;
  }
  [[nodiscard]] float scale(std::int64_t channel) const {
    return at(gain, channel) / std::sqrt(at(variance, channel) + 1e-5F);
  }
  [[nodiscard]] float shift(std::int64_t channel) const {
    return at(bias, channel) - at(mean, channel) * scale(channel);
  }
};

/// Scales the filters, and turns each from [channel][tap] to [tap][channel].
Weights folded_filters(const Weights& stored, const BatchNorm& norm, std::int64_t channels,
                       std::int64_t taps) {
  return {stored.count, [=](std::int64_t first, std::span<float> out) {
            const std::int64_t size = channels * taps;
            std::vector<float> filter(size);
            std::vector<float> turned(size);
            for (std::int64_t index = first / size, skip = first % size; !out.empty(); ++index, skip = 0) {
              stored.read(index * size, filter);
              const float scale = norm.scale(index);
              for (std::int64_t tap = 0; tap < taps; ++tap) {
                for (std::int64_t channel = 0; channel < channels; ++channel)
                  turned[tap * channels + channel] = scale * filter[channel * taps + tap];
              }
              const std::int64_t count = std::min<std::int64_t>(size - skip, std::ssize(out));
              std::copy_n(turned.begin() + skip, count, out.begin());
              out = out.subspan(count);
            }
          }};
}

Weights folded_bias(const BatchNorm& norm) {
  return {norm.bias.count, [norm](std::int64_t channel, std::span<float> out) {
            for (float& value : out) value = norm.shift(channel++);
          }};
}

struct FeatureMap {
  Tensor tensor;
  int size;
  int channels;
};

class ResNetBuilder {
 public:
  explicit ResNetBuilder(WeightSource& source) : source_(source) {}

  Graph build(const ResNetConfig& config) && {
    FeatureMap map = stem(config.stem_channels);
    for (std::size_t stage = 0; stage < config.depths.size(); ++stage) {
      for (int index = 0; index < config.depths[stage]; ++index) {
        const bool halves = index == 0 && (stage > 0 || config.stride_in_first_stage);
        map = block(fmt::format("encoder.stages.{}.layers.{}", stage, index), map, config.channels[stage],
                    halves ? 2 : 1, config.stride_in_first_conv);
      }
    }
    const Tensor pooled = graph_.add("pooler", kernels::AveragePool{map.size, map.channels}, map.tensor);
    graph_.add("classifier", source_.head("classifier.1", map.channels, config.classes), pooled);
    return std::move(graph_);
  }

 private:
  /// A convolution, its batch norm and a ReLU.
  Conv conv(const std::string& name, FeatureMap in, int channels, int kernel, int stride, float gain = 1) {
    const float deviation = std::sqrt(2.0F / static_cast<float>(in.channels * kernel * kernel));
    const Weights filters = source_.parameter(name + ".convolution.weight",
                                              {channels, in.channels, kernel, kernel}, {0, deviation});
    const std::string norm_name = name + ".normalization.";
    const BatchNorm norm{source_.parameter(norm_name + "weight", {channels}, {gain, 0.1F * gain}),
                         source_.parameter(norm_name + "bias", {channels}, {0, 0.1F * gain}),
                         source_.statistic(norm_name + "running_mean", {channels}, {0, 0.1F}),
                         source_.statistic(norm_name + "running_var", {channels}, {1, 0.1F})};
    return {.in_size = in.size,
            .in_channels = in.channels,
            .out_channels = channels,
            .kernel = kernel,
            .stride = stride,
            .padding = kernel / 2,
            .weight = folded_filters(filters, norm, in.channels, kernel * kernel),
            .bias = folded_bias(norm),
            .activation = Activation::relu};
  }

  FeatureMap add(const std::string& name, Conv op, FeatureMap in, Tensor residual = no_tensor) {
    op.residual = residual != no_tensor;
    return {graph_.add(name, op, in.tensor, residual), op.out_size(), op.out_channels};
  }

  FeatureMap stem(int channels) {
    const kernels::ImageConv first{
        .mean = {0.485F, 0.456F, 0.406F},  // ImageNet's
        .deviation = {0.229F, 0.224F, 0.225F},
        .conv = conv("embedder.embedder", {request_tensor, image_size, 3}, channels, 7, 2)};
    const Tensor features = graph_.add("embedder.embedder", first, request_tensor);
    const kernels::MaxPool pool{first.conv.out_size(), channels};
    return {graph_.add("embedder.pooler", pool, features), pool.out_size(), channels};
  }

  FeatureMap block(const std::string& name, FeatureMap in, int channels, int stride, bool stride_first) {
    FeatureMap shortcut = in;
    if (in.channels != channels || stride != 1) {
      Conv projection = conv(name + ".shortcut", in, channels, 1, stride);
      projection.activation = Activation::none;
      shortcut = add(name + ".shortcut", projection, in);
    }
    const auto layer = [&](int index) { return fmt::format("{}.layer.{}", name, index); };
    FeatureMap map = add(layer(0), conv(layer(0), in, channels / 4, 1, stride_first ? stride : 1), in);
    map = add(layer(1), conv(layer(1), map, channels / 4, 3, stride_first ? 1 : stride), map);
    return add(layer(2), conv(layer(2), map, channels, 1, 1, branch_gain), map, shortcut.tensor);
  }

  WeightSource& source_;
  Graph graph_{image_bytes, 1, 1};
};

class ResNet final : public GraphModel {
 public:
  ResNet(const ResNetConfig& config, WeightSource& source)
      : GraphModel(ResNetBuilder(source).build(config), source), seed_(source.seed()) {}

  [[nodiscard]] double latency_bound_ms() const override { return 15; }
  [[nodiscard]] std::vector<std::byte> sample(int index) const override {
    return sample_image(kernels::random_key(seed_, "image").with(index));
  }
  [[nodiscard]] std::vector<std::vector<std::byte>> check_samples() const override {
    std::vector<std::vector<std::byte>> images(check_sample_count);
    for (int index = 0; index < check_sample_count; ++index)
      images[index] = check_image(kernels::random_key(seed_, "probe"), index);
    return images;
  }

 private:
  std::int64_t seed_;
};

}  // namespace

std::unique_ptr<Model> make_resnet(const ResNetConfig& config, WeightSource source) {
  return std::make_unique<ResNet>(config, source);
}

}  // namespace hpinfer::models

#include "models/weight_source.hpp"

#include <fmt/format.h>

#include <cmath>

#include "kernels/random.hpp"
#include "models/weight_views.hpp"

namespace hpinfer::models {
namespace {

/// Nearly all weights are drawn here. Without a mean to add, every CPU rounds them alike.
HPINFER_VECTOR_CLONES void draw_around_zero(kernels::RandomKey key, float deviation, std::uint32_t index,
                                            std::span<float> out) {
  for (float& value : out) value = deviation * kernels::random_bell(key, index++);
}

void draw(kernels::RandomKey key, Bell bell, std::uint32_t index, std::span<float> out) {
  if (bell.mean == 0) {
    draw_around_zero(key, bell.deviation, index, out);
    return;
  }
  for (float& value : out) value = bell.mean + bell.deviation * kernels::random_bell(key, index++);
}

}  // namespace

kernels::Weights WeightSource::statistic(const std::string& name, const Dimensions& dimensions,
                                         Bell bell) const {
  if (checkpoint_) return checkpoint_->read(name, dimensions);
  const kernels::RandomKey key = kernels::random_key(seed_, name);
  const std::int64_t count = element_count(dimensions);
  const std::int64_t columns = dimensions.back();
  return {
      count,
      [key, bell](std::int64_t first, std::span<float> out) {
        draw(key, bell, static_cast<std::uint32_t>(first), out);
      },
      {{key, bell.mean, bell.deviation, 0, static_cast<std::uint32_t>(columns), count / columns, columns}}};
}

kernels::Weights WeightSource::parameter(const std::string& name, const Dimensions& dimensions, Bell bell) {
  kernels::Weights weights = statistic(name, dimensions, bell);
  parameters_ += weights.count;
  return weights;
}

kernels::Weights WeightSource::slice(const std::string& name, const Dimensions& dimensions, Bell bell,
                                     int index) {
  const std::int64_t rows = dimensions.at(1);
  const std::int64_t columns = dimensions.at(2);
  parameters_ += rows * columns;
  return block(statistic(name, dimensions, bell), columns, {index * rows, rows}, {0, columns});
}

kernels::Linear WeightSource::linear(const std::string& name, int in_features, int out_features, float gain,
                                     bool bias) {
  const float deviation = gain / std::sqrt(static_cast<float>(in_features));
  return {.in_features = in_features,
          .out_features = out_features,
          .weight = parameter(name + ".weight", {out_features, in_features}, {0, deviation}),
          .bias = bias ? parameter(name + ".bias", {out_features}, {0, 0.1F * gain}) : kernels::Weights{}};
}

kernels::Linear WeightSource::head(const std::string& name, int in_features, int out_features) {
  if (!has(name + ".weight")) {
    seeded_head_ = name;
    WeightSource seeded(seed_);
    kernels::Linear head = seeded.head(name, in_features, out_features);
    parameters_ += seeded.parameters();
    return head;
  }
  kernels::Linear head = linear(name, in_features, out_features, 1);
  head.fp32_output = true;
  return head;
}

std::string WeightSource::origin() const {
  if (!checkpoint_) return "synthetic";
  if (seeded_head_.empty()) return checkpoint_->folder().string();
  return fmt::format("{} (it has no {}, so the head is seeded)", checkpoint_->folder().string(),
                     seeded_head_);
}

}  // namespace hpinfer::models

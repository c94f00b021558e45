#include "kernels/host/weight_scaling.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/conversion.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/op_costs.hpp"

namespace hpinfer::kernels::host {
namespace {

std::vector<float> largest_of_rows(const Weights& weights, std::int64_t rows) {
  const std::int64_t depth = weights.count / rows;
  std::vector<float> result(rows);
  parallel_rows(rows, depth, [&](std::int64_t row) {
    std::vector<float> values(depth);
    weights.read(row * depth, values);
    float largest = 0;
#pragma omp simd reduction(max : largest)
    for (std::int64_t i = 0; i < depth; ++i) largest = std::max(largest, std::abs(values[i]));
    result[row] = largest;
  });
  return result;
}

/// `change` gets each run of values that lie in one row, and that row's scale.
template <class Change>
Weights changed_by_row(const Weights& weights, const std::vector<float>& scales, Change change) {
  const std::int64_t depth = weights.count / std::ssize(scales);
  return {weights.count, [=](std::int64_t first, std::span<float> out) {
            weights.read(first, out);
            while (!out.empty()) {
              const std::int64_t count = std::min(depth - first % depth, std::ssize(out));
              change(out.first(count), scales[first / depth]);
              out = out.subspan(count);
              first += count;
            }
          }};
}

}  // namespace

ScaledWeights::ScaledWeights(const Weights& weights, std::int64_t channels, DataType type)
    : scales(weight_scales(largest_of_rows(weights, channels), type)),
      elements(changed_by_row(weights, scales,
                              [](std::span<float> values, float scale) {
                                for (float& value : values) value *= 1 / scale;
                              })),
      rounded(changed_by_row(weights, scales, [type](std::span<float> values, float scale) {
        round_to({type, scale}, values);
      })) {}

Op with_rounded_weights(Op op, DataType type) {
  const auto round = [type](Weights& weights, int channels) {
    weights = ScaledWeights(weights, channels, type).rounded;
  };
  std::visit(Overloaded{[&](Conv& conv) { round(conv.weight, conv.out_channels); },
                        [&](ImageConv& stem) { round(stem.conv.weight, stem.conv.out_channels); },
                        [&](Linear& linear) { round(linear.weight, linear.out_features); },
                        [&](Experts& mixture) {
                          for (Expert& expert : mixture.experts) {
                            round(expert.gate_up, 2 * mixture.inner_width);
                            round(expert.down, mixture.width);
                          }
                        },
                        [](auto&) {}},
             op);
  return op;
}

}  // namespace hpinfer::kernels::host

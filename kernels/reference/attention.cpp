#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/host/rotation.hpp"
#include "kernels/reference/layers.hpp"

namespace hpinfer::kernels::reference {
namespace {

void softmax(std::span<float> scores) {
  const float largest = std::ranges::max(scores);
  for (float& score : scores) score = std::exp(score - largest);
  const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= sum;
}

class AttentionLayer final : public host::LoopLayer {
 public:
  explicit AttentionLayer(const Attention& op) : op_(op), width_(op.heads * op.head_size) {}

 private:
  /// One head of one sequence. The pointers are at that head in the first row, and `output` is zeroed.
  void attend(const float* input, std::int64_t length, float* output) const {
    const std::int64_t stride = 3 * width_;
    const float* keys = input + width_;
    const float* values = input + 2 * width_;
    std::vector<float> scores(length);
    for (std::int64_t row = 0; row < length; ++row) {
      const float* query = input + row * stride;
      for (std::int64_t other = 0; other < length; ++other)
        scores[other] =
            op_.scale * std::transform_reduce(query, query + op_.head_size, keys + other * stride, 0.0F);
      softmax(scores);
      for (std::int64_t other = 0; other < length; ++other)
        for (int i = 0; i < op_.head_size; ++i)
          output[row * width_ + i] += scores[other] * values[other * stride + i];
    }
  }

  void run(const Shape& shape, const Operands& operands) const override {
    const auto* input = static_cast<const float*>(operands.input);
    auto* output = static_cast<float*>(operands.output);
    std::fill_n(output, shape.rows * width_, 0.0F);
    host::parallel_for(shape.samples * op_.heads, [&](std::int64_t task) {
      const std::int64_t sample = task / op_.heads;
      const std::int64_t column = task % op_.heads * op_.head_size;
      const std::int64_t first = operands.starts[sample];
      attend(input + first * 3 * width_ + column, operands.starts[sample + 1] - first,
             output + first * width_ + column);
    });
  }

  Attention op_;
  std::int64_t width_;
};

/// A page is [page_tokens][K, V][kv_heads][head_size].
class PagedAttentionLayer final : public host::LoopLayer {
 public:
  explicit PagedAttentionLayer(PagedAttention op)
      : op_(std::move(op)),
        width_(op_.heads * op_.head_size),
        kv_width_(op_.kv_heads * op_.head_size),
        query_gain_(read_weights(op_.head_norm.query_gain)),
        key_gain_(read_weights(op_.head_norm.key_gain)) {}

 private:
  void norm(float* head, std::span<const float> gain) const {
    const double squares = std::inner_product(head, head + op_.head_size, head, 0.0);
    const double root = std::sqrt(squares / op_.head_size + op_.head_norm.epsilon);
    for (int i = 0; i < op_.head_size; ++i) head[i] = static_cast<float>(head[i] / root) * gain[i];
  }

  [[nodiscard]] float* cached(const Operands& operands, std::int64_t sample, int position) const {
    const std::int64_t page = operands.pages[sample * op_.pages_per_sample + position / page_tokens];
    return static_cast<float*>(operands.cache) +
           (page * page_tokens + position % page_tokens) * 2 * kv_width_;
  }

  void attend(const Operands& operands, int sample, int position, int head, const float* query,
              float* output) const {
    const int column = head / (op_.heads / op_.kv_heads) * op_.head_size;
    std::vector<float> scores(position + 1);
    for (int other = 0; other <= position; ++other)
      scores[other] = op_.scale * std::transform_reduce(query, query + op_.head_size,
                                                        cached(operands, sample, other) + column, 0.0F);
    softmax(scores);
    for (int other = 0; other <= position; ++other) {
      const float* value = cached(operands, sample, other) + kv_width_ + column;
      for (int i = 0; i < op_.head_size; ++i) output[i] += scores[other] * value[i];
    }
  }

  void run_sample(const Operands& operands, int sample) const {
    const std::int64_t first = operands.starts[sample];
    const int rows = operands.starts[sample + 1] - operands.starts[sample];
    const int past = operands.past[sample];
    const std::int64_t stride = width_ + 2 * kv_width_;
    const float* input = static_cast<const float*>(operands.input) + first * stride;
    float* output = static_cast<float*>(operands.output) + first * width_;
    std::vector<float> turned(input, input + rows * stride);
    for (int row = 0; row < rows; ++row) {
      const host::Rotation turn(op_.rotary, past + row);
      for (int head = 0; head < op_.heads + op_.kv_heads; ++head) {
        float* const values = &turned[row * stride + head * op_.head_size];
        if (op_.head_norm.applies()) norm(values, head < op_.heads ? query_gain_ : key_gain_);
        turn(values);
      }
      std::copy_n(&turned[row * stride + width_], 2 * kv_width_, cached(operands, sample, past + row));
    }
    host::parallel_for(op_.heads, [&](std::int64_t head) {
      const std::int64_t column = head * op_.head_size;
      for (int row = 0; row < rows; ++row)
        attend(operands, sample, past + row, static_cast<int>(head), &turned[row * stride + column],
               output + row * width_ + column);
    });
  }

  void run(const Shape& shape, const Operands& operands) const override {
    std::fill_n(static_cast<float*>(operands.output), shape.rows * width_, 0.0F);
    for (int sample = 0; sample < shape.samples; ++sample) run_sample(operands, sample);
  }

  PagedAttention op_;
  std::int64_t width_;
  std::int64_t kv_width_;
  std::vector<float> query_gain_;
  std::vector<float> key_gain_;
};

}  // namespace

std::unique_ptr<Layer> load(const Attention& op) { return std::make_unique<AttentionLayer>(op); }
std::unique_ptr<Layer> load(const PagedAttention& op) { return std::make_unique<PagedAttentionLayer>(op); }

}  // namespace hpinfer::kernels::reference

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "kernels/conversion.hpp"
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
  PagedAttentionLayer(PagedAttention op, const std::optional<Fp8Cache>& fp8)
      : op_(std::move(op)),
        key_format_(fp8 ? Format(DataType::fp8, fp8->key_scale) : Format()),
        value_format_(fp8 ? Format(DataType::fp8, fp8->value_scale) : Format()),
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

  [[nodiscard]] std::size_t keys_bytes() const { return kv_width_ * size_of(key_format_.type); }

  /// The keys of a token. Its values follow them.
  [[nodiscard]] std::byte* cached(const Operands& operands, std::int64_t sample, int position) const {
    const std::int64_t page = operands.pages[sample * op_.pages_per_sample + position / page_tokens];
    return static_cast<std::byte*>(operands.cache) +
           (page * page_tokens + position % page_tokens) * 2 * keys_bytes();
  }

  void add_to_cache(const float* keys_and_values, std::byte* to) const {
    narrow(std::span(keys_and_values, kv_width_), key_format_, to);
    narrow(std::span(keys_and_values + kv_width_, kv_width_), value_format_, to + keys_bytes());
  }

  /// [tokens][K, V][kv_heads][head_size]
  [[nodiscard]] std::vector<float> read_cache(const Operands& operands, int sample, int tokens) const {
    std::vector<float> context(tokens * 2 * kv_width_);
    for (int token = 0; token < tokens; ++token) {
      const std::byte* from = cached(operands, sample, token);
      const std::span row = std::span(context).subspan(token * 2 * kv_width_, 2 * kv_width_);
      widen(from, key_format_, row.first(kv_width_));
      widen(from + keys_bytes(), value_format_, row.last(kv_width_));
    }
    return context;
  }

  void attend(std::span<const float> context, int position, int head, const float* query,
              float* output) const {
    const int column = head / (op_.heads / op_.kv_heads) * op_.head_size;
    std::vector<float> scores(position + 1);
    for (int other = 0; other <= position; ++other)
      scores[other] = op_.scale * std::transform_reduce(query, query + op_.head_size,
                                                        &context[other * 2 * kv_width_ + column], 0.0F);
    softmax(scores);
    for (int other = 0; other <= position; ++other) {
      const float* value = &context[(other * 2 + 1) * kv_width_ + column];
      for (int i = 0; i < op_.head_size; ++i) output[i] += scores[other] * value[i];
    }
  }

  void run_sample(const Operands& operands, int sample) const {
    const std::int64_t first = operands.starts[sample];
    const int rows = operands.starts[sample + 1] - operands.starts[sample];
    if (rows == 0) return;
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
      add_to_cache(&turned[row * stride + width_], cached(operands, sample, past + row));
    }
    const std::vector<float> context = read_cache(operands, sample, past + rows);
    host::parallel_for(op_.heads, [&](std::int64_t head) {
      const std::int64_t column = head * op_.head_size;
      for (int row = 0; row < rows; ++row)
        attend(context, past + row, static_cast<int>(head), &turned[row * stride + column],
               output + row * width_ + column);
    });
  }

  void run(const Shape& shape, const Operands& operands) const override {
    std::fill_n(static_cast<float*>(operands.output), shape.rows * width_, 0.0F);
    for (int sample = 0; sample < shape.samples; ++sample) run_sample(operands, sample);
  }

  PagedAttention op_;
  Format key_format_;
  Format value_format_;
  std::int64_t width_;
  std::int64_t kv_width_;
  std::vector<float> query_gain_;
  std::vector<float> key_gain_;
};

}  // namespace

std::unique_ptr<Layer> load(const Attention& op) { return std::make_unique<AttentionLayer>(op); }
std::unique_ptr<Layer> load(const PagedAttention& op, const std::optional<Fp8Cache>& fp8_cache) {
  return std::make_unique<PagedAttentionLayer>(op, fp8_cache);
}

}  // namespace hpinfer::kernels::reference

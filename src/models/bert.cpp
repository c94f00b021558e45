#include "models/bert.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "models/graph_model.hpp"
#include "models/samples.hpp"
#include "models/weight_views.hpp"

namespace hpinfer::models {
namespace {

using kernels::Linear;
using kernels::Weights;

constexpr int check_sample_tokens = 64;

/// The deviation of seeded attention scores. Less hides broken attention; more magnifies rounding.
constexpr float bert_score_deviation = 2;

/// `table` with the first row of `other` added to each row.
Weights plus_first_row(const Weights& table, const Weights& other, int width) {
  return {table.count, [=](std::int64_t first, std::span<float> out) {
            std::vector<float> row(width);
            other.read(0, row);
            table.read(first, out);
            for (float& value : out) value += row[first++ % width];
          }};
}

int longest_sample(const BertConfig& config) { return std::min(max_tokens, config.max_positions); }

/// A length on the scale of `max_tokens`, shrunk for a model that has fewer positions.
int fitted(int length, const BertConfig& config) {
  return std::max(1, length * longest_sample(config) / max_tokens);
}

class BertBuilder {
 public:
  BertBuilder(const BertConfig& config, WeightSource& source)
      : config_(config),
        source_(source),
        graph_(sizeof(std::int32_t), fitted(mean_tokens, config), longest_sample(config)) {}

  Graph build() && {
    Tensor state = graph_.add("embeddings", embeddings(), request_tensor);
    for (int layer = 0; layer < config_.layers; ++layer) {
      const std::string name = fmt::format("encoder.layer.{}.", layer);
      state = feed_forward(name, attention(name + "attention.", state));
    }
    graph_.add("qa_outputs", source_.head("qa_outputs", config_.width, 2), state);
    return std::move(graph_);
  }

 private:
  kernels::LayerNorm norm(const std::string& name) {
    return {.width = config_.width,
            .epsilon = config_.epsilon,
            .gain = source_.parameter(name + ".weight", {config_.width}, {1, 0.05F}),
            .bias = source_.parameter(name + ".bias", {config_.width}, {0, 0.02F})};
  }

  kernels::Embed embeddings() {
    const auto table = [&](std::string_view kind, int rows, float deviation) {
      return source_.parameter(fmt::format("embeddings.{}_embeddings.weight", kind), {rows, config_.width},
                               {0, deviation});
    };
    return {.vocabulary = config_.vocabulary,
            .max_positions = config_.max_positions,
            .words = table("word", config_.vocabulary, 0.04F),
            .positions = plus_first_row(table("position", config_.max_positions, 0.016F),
                                        table("token_type", config_.token_types, 0.008F), config_.width),
            .norm = norm("embeddings.LayerNorm")};
  }

  /// norm(state + dense(branch)), which ends each half of a layer.
  Tensor join(const std::string& name, Tensor state, Tensor branch, int branch_width, float gain) {
    // Shrinking with the depth keeps tokens from all becoming alike.
    Linear dense = source_.linear(name + "dense", branch_width, config_.width,
                                  gain / std::sqrt(static_cast<float>(config_.layers)));
    dense.residual = true;
    const Tensor sum = graph_.add(name + "dense", dense, branch, state);
    return graph_.add(name + "LayerNorm", norm(name + "LayerNorm"), sum);
  }

  Tensor attention(const std::string& name, Tensor state) {
    const int width = config_.width;
    const float gain = std::sqrt(bert_score_deviation);  // NOLINT(modernize-use-std-numbers)
    const Linear query = source_.linear(name + "self.query", width, width, gain);
    const Linear key = source_.linear(name + "self.key", width, width, gain);
    const Linear value = source_.linear(name + "self.value", width, width, 1);
    const Linear fused{.in_features = width,
                       .out_features = 3 * width,
                       .weight = stacked({query.weight, key.weight, value.weight}),
                       .bias = stacked({query.bias, key.bias, value.bias})};
    const int head_size = width / config_.heads;
    const kernels::Attention attend{config_.heads, head_size, 1 / std::sqrt(static_cast<float>(head_size))};
    const Tensor projected = graph_.add(name + "self.qkv", fused, state);
    return join(name + "output.", state, graph_.add(name + "self", attend, projected), width, 1);
  }

  Tensor feed_forward(const std::string& name, Tensor state) {
    Linear expand = source_.linear(name + "intermediate.dense", config_.width, config_.inner_width, 1);
    expand.activation = config_.activation;
    const Tensor inner = graph_.add(name + "intermediate.dense", expand, state);
    return join(name + "output.", state, inner, config_.inner_width, 2);
  }

  const BertConfig& config_;
  WeightSource& source_;
  Graph graph_;
};

class Bert final : public GraphModel {
 public:
  Bert(const BertConfig& config, WeightSource& source)
      : GraphModel(BertBuilder(config, source).build(), source), config_(config), seed_(source.seed()) {}

  [[nodiscard]] double latency_bound_ms() const override { return 130; }
  [[nodiscard]] std::vector<std::byte> sample(int index) const override {
    const int length = fitted(sequence_length(kernels::random_key(seed_, "length"), index), config_);
    return random_tokens(kernels::random_key(seed_, "text").with(index), length, config_.vocabulary);
  }
  [[nodiscard]] std::vector<std::vector<std::byte>> check_samples() const override {
    const int length = std::min(check_sample_tokens, config_.max_positions);
    std::vector<std::vector<std::byte>> texts(check_sample_count);
    for (int index = 0; index < check_sample_count; ++index)
      texts[index] =
          random_tokens(kernels::random_key(seed_, "probe").with(index), length, config_.vocabulary);
    return texts;
  }

 private:
  BertConfig config_;
  std::int64_t seed_;
};

}  // namespace

std::unique_ptr<Model> make_bert(const BertConfig& config, WeightSource source) {
  return std::make_unique<Bert>(config, source);
}

}  // namespace hpinfer::models

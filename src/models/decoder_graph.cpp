#include "models/decoder_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/weight_views.hpp"

namespace hpinfer::models {
namespace {

using kernels::Linear;
using kernels::Weights;

// Seeded scales; docs/reference/models.md has the margins that they give the output check. Flatter attention
// scores hide faults of attention; sharper ones magnify rounding, as does a stronger feed-forward.
constexpr float score_deviation = 1.5F;
constexpr float attention_gain = 1.75F;
constexpr float feed_forward_gain = 0.5F;

/// The size of a layer's seeded branches. Their sum does not grow with the depth, and so stays far within
/// fp16's range. Late ones are stronger, since no later layers magnify a fault in them.
float branch_scale(int layer, int layers) {
  const float depth = (static_cast<float>(layer) + 0.5F) / static_cast<float>(layers);
  return std::pow(4.0F, depth) / std::sqrt(static_cast<float>(layers));
}

/// What transformers calls a family's tensors. Those of a layer follow its name.
struct Names {
  std::string embedding, layers, final_norm;
  std::string first_norm, attention, attention_out, expand, contract;
};

Names names_of(Family family) {
  if (family == Family::gptj)
    return {"wte", "h", "ln_f", "ln_1", "attn.", "out_proj", "mlp.fc_in", "mlp.fc_out"};
  return {"embed_tokens", "layers", "norm",        "input_layernorm",
          "self_attn.",   "o_proj", "mlp.up_proj", "mlp.down_proj"};
}

double scaled(double frequency, const RopeScaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  const double kept =
      std::clamp((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
  return std::lerp(frequency / scaling.factor, frequency, kept);
}

kernels::Rotary rotary_of(const DecoderConfig& config) {
  kernels::Rotary rotary{.interleaved = config.family == Family::gptj};
  for (int pair = 0; pair < config.rotary_size / 2; ++pair) {
    const double frequency = std::pow(config.rope_base, -2.0 * pair / config.rotary_size);
    rotary.frequencies.push_back(static_cast<float>(scaled(frequency, config.rope_scaling)));
  }
  return rotary;
}

Range vocabulary_of(Shard shard, int vocabulary) {
  const std::int64_t blocks = (vocabulary + vocabulary_block - 1) / vocabulary_block;
  const auto start = [&](int index) {
    return std::min<std::int64_t>(blocks * index / shard.count * vocabulary_block, vocabulary);
  };
  return {start(shard.index), start(shard.index + 1) - start(shard.index)};
}

Linear some_outputs(Linear linear, Range outputs) {
  linear.weight = block(linear.weight, linear.in_features, outputs, {0, linear.in_features});
  linear.bias = block(linear.bias, linear.out_features, {0, 1}, outputs);
  linear.out_features = static_cast<int>(outputs.count);
  return linear;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const DecoderConfig& config, Shard shard, const DecoderRoom& room, WeightSource& source)
      : config_(config),
        gptj_(config.family == Family::gptj),
        names_(names_of(config.family)),
        shard_(shard),
        source_(source),
        attend_{.heads = config.heads / shard.count,
                .kv_heads = config.kv_heads / shard.count,
                .head_size = config.head_size,
                .scale = 1 / std::sqrt(static_cast<float>(config.head_size)),
                .rotary = rotary_of(config),
                .pages_per_sample = room.pages_per_sample,
                .cache_pages = room.cache_pages},
        graph_(sizeof(std::int32_t), room.typical_prompt, room.longest_prompt) {}

  Graph build() && {
    const Range tokens = vocabulary_of(shard_, config_.vocabulary);
    const auto first = static_cast<int>(tokens.first);
    const auto count = static_cast<int>(tokens.count);
    const Weights words = embedding();
    const kernels::TokenEmbed embed{first, count, config_.width,
                                    block(words, config_.width, tokens, {0, config_.width})};
    Tensor state = summed(graph_.add(names_.embedding, embed, request_tensor));
    for (int index = 0; index < config_.layers; ++index) state = layer(index, state);

    const Tensor last = graph_.add("last_rows", kernels::LastRows{config_.width}, state);
    const Tensor logits =
        graph_.add("lm_head", some_outputs(head(words), tokens), norm(names_.final_norm, last));
    graph_.add("choice", kernels::ArgMax{first, count}, logits);
    for (Tensor node = last + 1; node < graph_.size(); ++node) graph_.nodes[node].one_row_a_sample = true;
    return std::move(graph_);
  }

 private:
  [[nodiscard]] Range own(int size) const {
    return {size / shard_.count * shard_.index, size / shard_.count};
  }

  Tensor summed(Tensor tensor) {
    graph_.nodes[tensor].summed = shard_.count > 1;
    return tensor;
  }

  /// Of two tied tensors, a checkpoint may keep either.
  Weights embedding() {
    const std::string name = names_.embedding + ".weight";
    const bool as_head = config_.tied_embeddings && !source_.has(name);
    return source_.parameter(as_head ? "lm_head.weight" : name, {config_.vocabulary, config_.width}, {0, 1});
  }

  Linear head(const Weights& words) {
    Linear head{.in_features = config_.width, .out_features = config_.vocabulary, .fp32_output = true};
    head.weight = config_.tied_embeddings
                      ? words
                      : source_.linear("lm_head", config_.width, config_.vocabulary, 1, false).weight;
    if (gptj_) head.bias = source_.parameter("lm_head.bias", {config_.vocabulary}, {0, 0.1F});
    return head;
  }

  /// This shard's part of the outputs of each of `parts`, side by side.
  [[nodiscard]] Linear fused(std::initializer_list<Linear> parts) const {
    std::vector<Weights> weights;
    std::vector<Weights> biases;
    int out_features = 0;
    for (const Linear& part : parts) {
      const Linear shard = some_outputs(part, own(part.out_features));
      weights.push_back(shard.weight);
      biases.push_back(shard.bias);
      out_features += shard.out_features;
    }
    return {config_.width, out_features, stacked(weights), stacked(biases)};
  }

  /// Takes this shard's part of a branch back to the model's width. The shards' results are to be summed, so
  /// only the first adds the bias.
  Tensor contract(const std::string& name, int in_features, float gain, bool bias, Tensor input,
                  Tensor residual) {
    Linear linear = source_.linear(name, in_features, config_.width, gain * branch_scale_, bias);
    linear.weight = block(linear.weight, in_features, {0, config_.width}, own(in_features));
    linear.in_features /= shard_.count;
    if (shard_.index > 0) linear.bias = {};
    linear.residual = residual != no_tensor;
    return graph_.add(name, linear, input, residual);
  }

  Tensor norm(const std::string& name, Tensor input) {
    const Weights gain = source_.parameter(name + ".weight", {config_.width}, {1, 0.05F});
    if (!gptj_) return graph_.add(name, kernels::RmsNorm{config_.width, config_.epsilon, gain}, input);
    const Weights bias = source_.parameter(name + ".bias", {config_.width}, {0, 0.02F});
    return graph_.add(name, kernels::LayerNorm{config_.width, config_.epsilon, gain, bias}, input);
  }

  Tensor attention(const std::string& name, Tensor input, Tensor residual) {
    const auto project = [&](const char* part, int heads, float gain) {
      return source_.linear(name + part, config_.width, heads * config_.head_size, gain,
                            config_.attention_bias);
    };
    const float sharp = std::sqrt(score_deviation);
    const Linear qkv =
        fused({project("q_proj", config_.heads, sharp), project("k_proj", config_.kv_heads, sharp),
               project("v_proj", config_.kv_heads, 1)});
    const Tensor mixed = graph_.add(name + "attend", attend_, graph_.add(name + "qkv", qkv, input));
    return contract(name + names_.attention_out, config_.heads * config_.head_size, attention_gain,
                    config_.attention_bias, mixed, residual);
  }

  Tensor feed_forward(const std::string& name, Tensor input, Tensor residual) {
    const auto expand = [&](const std::string& part) {
      return source_.linear(name + part, config_.width, config_.inner_width, 1, config_.feed_forward_bias);
    };
    Linear expansion =
        gptj_ ? fused({expand(names_.expand)}) : fused({expand("mlp.gate_proj"), expand(names_.expand)});
    if (gptj_) expansion.activation = kernels::Activation::gelu;
    Tensor inner = graph_.add(name + "mlp.expand", expansion, input);
    if (!gptj_)
      inner = graph_.add(name + "mlp.gate", kernels::GatedSilu{config_.inner_width / shard_.count}, inner);
    return contract(name + names_.contract, config_.inner_width, feed_forward_gain, config_.feed_forward_bias,
                    inner, residual);
  }

  Tensor layer(int index, Tensor state) {
    const std::string name = fmt::format("{}.{}.", names_.layers, index);
    branch_scale_ = branch_scale(index, config_.layers);
    const auto once = [&](Tensor shared) { return shard_.index == 0 ? shared : no_tensor; };
    const Tensor normed = norm(name + names_.first_norm, state);
    const Tensor attended = attention(name + names_.attention, normed, once(state));
    // Side by side, a shard adds up its own parts of both branches, and one sum over the shards does.
    if (gptj_) return summed(feed_forward(name, normed, attended));
    return summed(
        feed_forward(name, norm(name + "post_attention_layernorm", summed(attended)), once(attended)));
  }

  const DecoderConfig& config_;
  bool gptj_;
  Names names_;
  Shard shard_;
  WeightSource& source_;
  kernels::PagedAttention attend_;
  Graph graph_;
  float branch_scale_ = 1;  ///< of the layer being built
};

}  // namespace

Graph decoder_graph(const DecoderConfig& config, Shard shard, const DecoderRoom& room, WeightSource& source) {
  return DecoderBuilder(config, shard, room, source).build();
}

}  // namespace hpinfer::models

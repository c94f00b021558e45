#include "models/decoder_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/expert_layer.hpp"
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

double scaled(double frequency, const RopeScaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  const double kept =
      std::clamp((turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
  return std::lerp(frequency / scaling.factor, frequency, kept);
}

kernels::Rotary rotary_of(const DecoderConfig& config) {
  kernels::Rotary rotary{.interleaved = config.traits().interleaved_rotary};
  for (int pair = 0; pair < config.rotary_size / 2; ++pair) {
    const double frequency = std::pow(config.rope_base, -2.0 * pair / config.rotary_size);
    rotary.frequencies.push_back(static_cast<float>(scaled(frequency, config.rope_scaling)));
  }
  return rotary;
}

Range vocabulary_of(Share shard, int vocabulary) {
  const std::int64_t blocks = (vocabulary + vocabulary_block - 1) / vocabulary_block;
  const auto start = [&](int index) {
    return std::min<std::int64_t>(blocks * index / shard.count * vocabulary_block, vocabulary);
  };
  return {start(shard.index), start(shard.index + 1) - start(shard.index)};
}

/// The first stages take what is left over, since the last has the head too.
Range layers_of(Share stage, int layers) {
  const auto start = [&](int index) {
    return layers / stage.count * index + std::min(index, layers % stage.count);
  };
  return {start(stage.index), start(stage.index + 1) - start(stage.index)};
}

Linear some_outputs(Linear linear, Range outputs) {
  linear.weight = block(linear.weight, linear.in_features, outputs, {0, linear.in_features});
  linear.bias = block(linear.bias, linear.out_features, {0, 1}, outputs);
  linear.out_features = static_cast<int>(outputs.count);
  return linear;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const DecoderConfig& config, records::Routing routing, const ParallelLayout& layout,
                 const DecoderRoom& room, WeightSource& source)
      : config_(config),
        traits_(config.traits()),
        names_(traits_.names),
        routing_(routing),
        layout_(layout),
        shard_(layout.tensor),
        tokens_(vocabulary_of(shard_, config.vocabulary)),
        layers_(layers_of(layout.stage, config.layers)),
        source_(source),
        attend_{.heads = config.heads / shard_.count,
                .kv_heads = config.kv_heads / shard_.count,
                .head_size = config.head_size,
                .scale = config.multipliers.attention.value_or(usual_scale()),
                .rotary = rotary_of(config),
                .pages_per_sample = room.pages_per_sample,
                .cache_pages = room.cache_pages},
        graph_(sizeof(std::int32_t), room.typical_prompt, room.longest_prompt) {}

  Graph build() && {
    graph_.shard = shard_;
    const Weights words = embedding();
    const bool staged = layout_.stage.count > 1;
    Tensor state = layout_.stage.is_first() ? embed(words) : hand_over("receive", Kind::receive, no_tensor);
    if (staged) graph_.entering_checksums = graph_.add("entering", kernels::Checksum{}, state);
    for (int place = 0; place < layers_.count; ++place) state = layer(place, state);
    if (staged) graph_.leaving_checksums = graph_.add("leaving", kernels::Checksum{}, state);
    if (layout_.stage.is_last()) {
      choose(words, state);
    } else {
      hand_over("send", Kind::send, state);
    }
    return std::move(graph_);
  }

 private:
  using Kind = kernels::ExchangeKind;

  [[nodiscard]] Range own(int size) const {
    return {size / shard_.count * shard_.index, size / shard_.count};
  }
  [[nodiscard]] float usual_scale() const { return 1 / std::sqrt(static_cast<float>(config_.head_size)); }

  Tensor summed(Tensor tensor) {
    if (shard_.count == 1) return tensor;
    return graph_.add(graph_[tensor].name + ".sum",
                      kernels::Exchange{Kind::all_reduce, shard_.count, config_.width}, tensor);
  }

  Tensor hand_over(const char* name, Kind kind, Tensor input) {
    return graph_.add(name, kernels::Exchange{kind, 2, config_.width}, input);
  }

  /// Of two tied tensors, a checkpoint may keep either.
  Weights embedding() {
    const std::string name = fmt::format("{}.weight", names_.embedding);
    const bool as_head = config_.tied_embeddings && !source_.has(name);
    return source_.parameter(as_head ? "lm_head.weight" : name, {config_.vocabulary, config_.width},
                             {0, 1 / config_.multipliers.embedding});
  }

  Tensor embed(const Weights& words) {
    const Weights own_words = block(words, config_.width, tokens_, {0, config_.width});
    const kernels::TokenEmbed embed{static_cast<int>(tokens_.first), static_cast<int>(tokens_.count),
                                    config_.width, multiplied(own_words, config_.multipliers.embedding)};
    return summed(graph_.add(std::string(names_.embedding), embed, request_tensor));
  }

  void choose(const Weights& words, Tensor state) {
    const Tensor last = graph_.add("last_rows", kernels::LastRows{config_.width}, state);
    const Tensor normed = norm(std::string(names_.final_norm), last, config_.multipliers.logits);
    const Tensor logits = graph_.add("lm_head", some_outputs(head(words), tokens_), normed);
    graph_.add("choice", kernels::ArgMax{static_cast<int>(tokens_.first), static_cast<int>(tokens_.count)},
               logits);
    for (Tensor node = last + 1; node < graph_.size(); ++node) graph_.nodes[node].one_row_a_sample = true;
  }

  Linear head(const Weights& words) {
    Linear head{.in_features = config_.width, .out_features = config_.vocabulary, .fp32_output = true};
    head.weight = config_.tied_embeddings
                      ? words
                      : source_.linear("lm_head", config_.width, config_.vocabulary, 1, false).weight;
    if (traits_.head_bias) head.bias = source_.parameter("lm_head.bias", {config_.vocabulary}, {0, 0.1F});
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
    linear.weight = multiplied(linear.weight, config_.multipliers.branch);
    linear.bias = shard_.is_first() ? multiplied(linear.bias, config_.multipliers.branch) : Weights{};
    linear.residual = residual != no_tensor;
    return graph_.add(name, linear, input, residual);
  }

  Tensor norm(const std::string& name, Tensor input, float factor = 1) {
    const Weights gain = multiplied(source_.parameter(name + ".weight", {config_.width}, {1, 0.05F}), factor);
    if (traits_.norm == Norm::rms)
      return graph_.add(name, kernels::RmsNorm{config_.width, config_.epsilon, gain}, input);
    const Weights bias = source_.parameter(name + ".bias", {config_.width}, {0, 0.02F});
    return graph_.add(name, kernels::LayerNorm{config_.width, config_.epsilon, gain, bias}, input);
  }

  Tensor attention(const std::string& name, Tensor input, Tensor residual) {
    const auto project = [&](const char* part, int heads, float gain) {
      return source_.linear(name + part, config_.width, heads * config_.head_size, gain,
                            config_.attention_bias || traits_.attention_biases == Biases::qkv);
    };
    const float sharp = std::sqrt(score_deviation * (usual_scale() / attend_.scale));
    const Linear qkv =
        fused({project("q_proj", config_.heads, sharp), project("k_proj", config_.kv_heads, sharp),
               project("v_proj", config_.kv_heads, 1)});
    if (traits_.head_norm) {
      const auto gain = [&](const char* part) {
        return source_.parameter(name + part, {config_.head_size}, {sharp, 0.05F});
      };
      attend_.head_norm = {config_.epsilon, gain("q_norm.weight"), gain("k_norm.weight")};
    }
    const Tensor mixed = graph_.add(name + "attend", attend_, graph_.add(name + "qkv", qkv, input));
    return contract(name + std::string(names_.attention_out), config_.heads * config_.head_size,
                    attention_gain, config_.attention_bias, mixed, residual);
  }

  Tensor dense_feed_forward(const std::string& name, Tensor input, Tensor residual) {
    const auto expand = [&](std::string_view part) {
      return source_.linear(name + std::string(part), config_.width, config_.inner_width, 1,
                            config_.feed_forward_bias);
    };
    const bool gated = traits_.feed_forward == FeedForward::gated_silu;
    Linear expansion =
        gated ? fused({expand("mlp.gate_proj"), expand(names_.expand)}) : fused({expand(names_.expand)});
    if (!gated) expansion.activation = kernels::Activation::gelu;
    Tensor inner = graph_.add(name + "mlp.expand", expansion, input);
    if (gated)
      inner = graph_.add(name + "mlp.gate", kernels::GatedSilu{config_.inner_width / shard_.count}, inner);
    return contract(name + std::string(names_.contract), config_.inner_width, feed_forward_gain,
                    config_.feed_forward_bias, inner, residual);
  }

  /// `place` counts this rank's layers.
  Tensor layer(int place, Tensor state) {
    const int index = static_cast<int>(layers_.first) + place;
    const std::string name = fmt::format("{}.{}.", names_.layers, index);
    branch_scale_ = branch_scale(index, config_.layers) / config_.multipliers.branch;
    const auto once = [&](Tensor shared) { return shard_.is_first() ? shared : no_tensor; };
    const Tensor normed = norm(name + std::string(names_.first_norm), state);
    const Tensor attended = attention(name + std::string(names_.attention), normed, once(state));
    // Side by side, a shard adds up its own parts of both branches, and one sum over the shards does.
    if (traits_.side_by_side) return summed(dense_feed_forward(name, normed, attended));
    const Tensor between = summed(attended);
    const Tensor input = norm(name + "post_attention_layernorm", between);
    if (traits_.feed_forward != FeedForward::experts)
      return summed(dense_feed_forward(name, input, once(between)));
    const ExpertLayer experts{
        name, index, {place, static_cast<int>(layers_.count)}, feed_forward_gain * branch_scale_, routing_};
    return summed(add_experts(graph_, config_, layout_, experts, source_, input, once(between)));
  }

  const DecoderConfig& config_;
  const FamilyTraits& traits_;
  const TensorNames& names_;
  records::Routing routing_;
  ParallelLayout layout_;
  Share shard_;
  Range tokens_;
  Range layers_;
  WeightSource& source_;
  kernels::PagedAttention attend_;
  Graph graph_;
  float branch_scale_ = 1;  ///< of the layer being built; it undoes the config's multiplier
};

}  // namespace

Graph decoder_graph(const DecoderConfig& config, records::Routing routing, const ParallelLayout& layout,
                    const DecoderRoom& room, WeightSource& source) {
  return DecoderBuilder(config, routing, layout, room, source).build();
}

}  // namespace hpinfer::models

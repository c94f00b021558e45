#include "models/read_decoder_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>

#include "kernels/routing.hpp"
#include "models/builtin_decoders.hpp"

namespace hpinfer::models {
namespace {

/// What transformers takes for a key that is left out. A head size or count of 0 follows from the others.
// clang-format off
constexpr auto transformers_defaults = std::to_array<DecoderConfig>({
  {.family = Family::llama, .kv_heads = 0, .head_size = 0, .context = 2048, .epsilon = 1e-6F},
  {.family = Family::mistral, .kv_heads = 8, .head_size = 0, .inner_width = 14336, .context = 131'072,
   .epsilon = 1e-6F, .sliding_window = 4096},
  {.family = Family::qwen2, .head_size = 0, .inner_width = 22016, .vocabulary = 151'936, .context = 32768,
   .epsilon = 1e-6F, .sliding_window = 4096},
  {.family = Family::qwen3, .inner_width = 22016, .vocabulary = 151'936, .context = 32768, .epsilon = 1e-6F,
   .sliding_window = 4096},
  {.family = Family::mixtral, .kv_heads = 8, .head_size = 0, .inner_width = 14336, .context = 131'072,
   .rope_base = 1e6, .experts = 8, .top_k = 2},
  {.family = Family::qwen3_moe, .layers = 24, .width = 2048, .kv_heads = 4, .head_size = 0, .inner_width = 768,
   .vocabulary = 151'936, .context = 32768, .epsilon = 1e-6F, .experts = 128, .top_k = 8,
   .renormalises = false, .sliding_window = 4096},
  {.family = Family::granitemoe, .kv_heads = 0, .head_size = 0, .context = 2048, .epsilon = 1e-6F,
   .experts = 8, .top_k = 2},
});
// clang-format on

RopeScaling rope_scaling(const ConfigFile& rope, int context) {
  const char* const key = rope.has("rope_type") ? "rope_type" : "type";
  rope.require(key, {"default", "linear", "llama3"});
  const auto type = rope.get<std::string>(key, "default");
  if (type == "default") return {};
  if (type == "linear") return {.factor = rope.positive("factor")};
  const RopeScaling scaling{rope.positive("factor"), rope.size("original_max_position_embeddings", context),
                            rope.positive("low_freq_factor"), rope.positive("high_freq_factor")};
  if (scaling.low_turns >= scaling.high_turns) rope.reject("low_freq_factor is not below high_freq_factor");
  return scaling;
}

void read_rope(const ConfigFile& config, DecoderConfig& decoder) {
  // Before version 5, transformers had rope_theta and rope_scaling in place of rope_parameters.
  const ConfigFile rope = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const ConfigFile* place : {&config, &rope}) place->require("partial_rotary_factor", {1});
  decoder.rotary_size = decoder.head_size;
  decoder.rope_base = rope.positive("rope_theta", config.positive("rope_theta", decoder.rope_base));
  decoder.rope_scaling = rope_scaling(rope, decoder.context);
}

void read_heads(const ConfigFile& config, DecoderConfig& decoder) {
  const int heads = decoder.heads = config.size("num_attention_heads", decoder.heads);
  if (decoder.kv_heads == 0 || config.is_null("num_key_value_heads")) decoder.kv_heads = heads;
  decoder.kv_heads = config.size("num_key_value_heads", decoder.kv_heads);
  const int size = config.size("head_dim", decoder.head_size > 0 ? decoder.head_size : decoder.width / heads);
  decoder.head_size = size;
  if (heads % decoder.kv_heads != 0)
    config.reject("num_attention_heads is not a multiple of num_key_value_heads");
  if (size == 0 || size % 2 != 0 || size > ConfigFile::max_size / heads)
    config.reject(fmt::format("{} heads of size {} are not supported", heads, size));
}

std::optional<int> sliding_window(const ConfigFile& config, const DecoderConfig& decoder) {
  const Window kind = decoder.traits().window;
  const bool applies = kind == Window::unless_null ||
                       (kind == Window::if_switched_on && config.get("use_sliding_window", false));
  if (!applies || config.is_null("sliding_window")) return std::nullopt;
  return config.has("sliding_window") ? config.size("sliding_window", 0) : decoder.sliding_window;
}

void read_experts(const ConfigFile& config, DecoderConfig& decoder) {
  const char* inner_key = "intermediate_size";
  if (decoder.family == Family::qwen3_moe) {
    // Both would make some layers dense.
    config.require("decoder_sparse_step", {1});
    config.require("mlp_only_layers", {nlohmann::json::array()});
    decoder.renormalises = config.get("norm_topk_prob", decoder.renormalises);
    inner_key = "moe_intermediate_size";
  }
  const char* const count_key = config.has("num_experts") ? "num_experts" : "num_local_experts";
  decoder.inner_width = config.size(inner_key, decoder.inner_width);
  decoder.experts = config.size(count_key, decoder.experts);
  decoder.top_k = config.size("num_experts_per_tok", decoder.top_k);
  config.require_at_most(count_key, decoder.experts, kernels::most_experts);
  config.require_at_most("num_experts_per_tok", decoder.top_k,
                         std::min(decoder.experts, kernels::most_top_k));
  for (const auto& [key, size] :
       {std::pair("hidden_size", decoder.width), {inner_key, decoder.inner_width}}) {
    if (size % expert_width_step != 0) {
      config.reject(fmt::format("{} {} is not supported; with experts it must be a multiple of {}", key, size,
                                expert_width_step));
    }
  }
}

Multipliers multipliers(const ConfigFile& config) {
  const auto factor = [&](const char* key) { return static_cast<float>(config.positive(key, 1)); };
  return {factor("embedding_multiplier"), factor("residual_multiplier"), 1 / factor("logits_scaling"),
          factor("attention_multiplier")};
}

/// Every family but GPT-J has Llama's keys.
DecoderConfig llama_like_config(const ConfigFile& config, Family family) {
  DecoderConfig decoder = *std::ranges::find(transformers_defaults, family, &DecoderConfig::family);
  config.require("hidden_act", {"silu", "swish"});
  decoder.layers = config.size("num_hidden_layers", decoder.layers);
  config.require_layers("num_hidden_layers", decoder.layers);
  decoder.width = config.size("hidden_size", decoder.width);
  decoder.vocabulary = config.size("vocab_size", decoder.vocabulary);
  decoder.context = config.size("max_position_embeddings", decoder.context);
  decoder.epsilon = config.get("rms_norm_eps", decoder.epsilon);
  decoder.attention_bias =
      decoder.traits().attention_biases == Biases::as_configured && config.get("attention_bias", false);
  decoder.feed_forward_bias = family == Family::llama && config.get("mlp_bias", false);
  decoder.tied_embeddings = config.get("tie_word_embeddings", false);
  decoder.sliding_window = sliding_window(config, decoder);
  read_heads(config, decoder);
  read_rope(config, decoder);
  if (decoder.traits().multipliers) decoder.multipliers = multipliers(config);
  if (decoder.experts > 0) {
    read_experts(config, decoder);
  } else {
    decoder.inner_width = config.size("intermediate_size", decoder.inner_width);
  }
  return decoder;
}

DecoderConfig gptj_config(const ConfigFile& config) {
  config.require("activation_function", {"gelu_new", "gelu", "gelu_fast", "gelu_pytorch_tanh"});
  DecoderConfig gptj = gptj_6b;
  gptj.layers = config.size("n_layer", gptj.layers);
  config.require_layers("n_layer", gptj.layers);
  gptj.width = config.size("n_embd", gptj.width);
  gptj.heads = gptj.kv_heads = config.size("n_head", gptj.heads);
  gptj.head_size = gptj.width / gptj.heads;
  gptj.rotary_size = config.is_null("rotary_dim") ? gptj.width : config.size("rotary_dim", gptj.rotary_size);
  gptj.inner_width = config.size("n_inner", 4 * gptj.width);
  gptj.vocabulary = config.size("vocab_size", gptj.vocabulary);
  gptj.context = config.size("n_positions", gptj.context);
  gptj.epsilon = config.get("layer_norm_epsilon", gptj.epsilon);
  gptj.tied_embeddings = config.get("tie_word_embeddings", false);
  if (gptj.width % gptj.heads != 0) config.reject("n_embd is not a multiple of n_head");
  if (gptj.rotary_size % 2 != 0 || gptj.rotary_size > gptj.head_size)
    config.reject(
        fmt::format("rotary_dim must be even, and no more than a head's {} elements", gptj.head_size));
  return gptj;
}

}  // namespace

DecoderConfig read_decoder_config(const ConfigFile& config, Family family) {
  return family == Family::gptj ? gptj_config(config) : llama_like_config(config, family);
}

}  // namespace hpinfer::models

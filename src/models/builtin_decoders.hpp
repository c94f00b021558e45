// The language models that need no files, at their public shapes.
#pragma once

#include "models/decoder_config.hpp"

namespace hpinfer::models {

inline constexpr DecoderConfig gptj_6b{.family = Family::gptj,
                                       .layers = 28,
                                       .heads = 16,
                                       .kv_heads = 16,
                                       .head_size = 256,
                                       .rotary_size = 64,
                                       .inner_width = 16384,
                                       .vocabulary = 50400,
                                       .context = 2048,
                                       .feed_forward_bias = true};
inline constexpr DecoderConfig llama2_7b{};
inline constexpr DecoderConfig llama2_70b{
    .layers = 80, .width = 8192, .heads = 64, .kv_heads = 8, .inner_width = 28672};

constexpr DecoderConfig as_llama31(DecoderConfig config) {
  config.vocabulary = 128'256;
  config.context = 131'072;
  config.rope_base = 500'000;
  config.rope_scaling = {.factor = 8, .original_context = 8192};
  return config;
}
inline constexpr DecoderConfig llama31_8b = as_llama31({.kv_heads = 8, .inner_width = 14336});
inline constexpr DecoderConfig llama31_70b = as_llama31(llama2_70b);
inline constexpr DecoderConfig llama_tiny{.layers = 4,
                                          .width = 512,
                                          .heads = 16,
                                          .kv_heads = 8,
                                          .head_size = 32,
                                          .rotary_size = 32,
                                          .inner_width = 1408,
                                          .vocabulary = 8192};
inline constexpr DecoderConfig llama31_405b =
    as_llama31({.layers = 126, .width = 16384, .heads = 128, .kv_heads = 8, .inner_width = 53248});

inline constexpr DecoderConfig mixtral_8x7b{.family = Family::mixtral,
                                            .kv_heads = 8,
                                            .inner_width = 14336,
                                            .context = 32768,
                                            .rope_base = 1e6,
                                            .experts = 8,
                                            .top_k = 2};

constexpr DecoderConfig as_qwen3(DecoderConfig config) {
  config.family = config.experts > 0 ? Family::qwen3_moe : Family::qwen3;
  config.vocabulary = 151'936;
  config.context = 40960;
  config.epsilon = 1e-6F;
  config.rope_base = 1e6;
  return config;
}
inline constexpr DecoderConfig qwen3_32b =
    as_qwen3({.layers = 64, .width = 5120, .heads = 64, .kv_heads = 8, .inner_width = 25600});
inline constexpr DecoderConfig qwen3_30b_a3b =
    as_qwen3({.layers = 48, .width = 2048, .kv_heads = 4, .inner_width = 768, .experts = 128, .top_k = 8});
inline constexpr DecoderConfig qwen3_235b_a22b =
    as_qwen3({.layers = 94, .heads = 64, .kv_heads = 4, .inner_width = 1536, .experts = 128, .top_k = 8});
inline constexpr DecoderConfig moe_tiny{.family = Family::qwen3_moe,
                                        .layers = 4,
                                        .width = 512,
                                        .heads = 16,
                                        .kv_heads = 8,
                                        .head_size = 32,
                                        .rotary_size = 32,
                                        .inner_width = 256,
                                        .vocabulary = 8192,
                                        .experts = 16,
                                        .top_k = 4};

}  // namespace hpinfer::models

#pragma once

#include <memory>

#include "models/decoder_graph.hpp"
#include "models/model.hpp"
#include "models/text_requests.hpp"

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

/// `settings` gives the seed and any fixed lengths. Throws InputError if those do not fit the context, or if
/// a checkpoint does not match `config`.
std::unique_ptr<Model> make_language_model(const DecoderConfig& config, const TextWorkload& workload,
                                           const TestSettings& settings,
                                           std::optional<Checkpoint> checkpoint = std::nullopt);

}  // namespace hpinfer::models

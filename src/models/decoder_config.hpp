// The shape of a language model.
#pragma once

#include <optional>

#include "models/families.hpp"

namespace hpinfer::models {

/// Rotary frequencies are divided by `factor`. With an `original_context`, as in Llama 3.1, that holds for
/// those that make under `low_turns` in it; those that make over `high_turns` stay, and the rest blend.
struct RopeScaling {
  double factor = 1;
  int original_context = 0;
  double low_turns = 1;
  double high_turns = 4;
};

/// Granite's.
struct Multipliers {
  float embedding = 1;
  float branch = 1;
  float logits = 1;
  std::optional<float> attention;  ///< in place of 1 / sqrt(head_size)
};

/// The defaults are Llama 2 7B.
struct DecoderConfig {
  Family family = Family::llama;
  int layers = 32;
  int width = 4096;
  int heads = 32;
  int kv_heads = 32;
  int head_size = 128;
  int rotary_size = 128;    ///< the elements of a head that turn
  int inner_width = 11008;  ///< of the feed-forward, or of each expert
  int vocabulary = 32000;
  int context = 4096;
  float epsilon = 1e-5F;
  double rope_base = 10000;
  RopeScaling rope_scaling;
  bool attention_bias = false;
  bool feed_forward_bias = false;
  bool tied_embeddings = false;
  int experts = 0;  ///< in each layer; 0 in a dense model
  int top_k = 0;
  bool renormalises = true;  ///< as in `kernels::Route`
  Multipliers multipliers;
  std::optional<int> sliding_window;  ///< no op has one, so every request must fit inside it

  [[nodiscard]] constexpr const FamilyTraits& traits() const { return traits_of(family); }
};

/// Of a model with experts, the width and each rank's part of the inner width are multiples of this.
inline constexpr int expert_width_step = 16;

}  // namespace hpinfer::models

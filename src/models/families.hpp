// What sets one family of language models apart from another.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hpinfer::models {

enum class Family : std::uint8_t { llama, gptj, mistral, qwen2, qwen3, mixtral, qwen3_moe, granitemoe };

/// What transformers calls a family's tensors. Those of a layer follow its name.
struct TensorNames {
  std::string_view prefix = "model.";
  std::string_view embedding = "embed_tokens";
  std::string_view layers = "layers";
  std::string_view final_norm = "norm";
  std::string_view first_norm = "input_layernorm";
  std::string_view attention = "self_attn.";
  std::string_view attention_out = "o_proj";
  std::string_view expand = "mlp.up_proj";
  std::string_view contract = "mlp.down_proj";
};

/// One way to store a layer's router and experts. With an `up`, each expert has three tensors, and "{}" is
/// its number. Without, all are stacked in two, and `gate` is [experts][gate, up][inner width][width].
struct ExpertNames {
  std::string_view router, gate, up, down;
};

enum class Norm : std::uint8_t { rms, layer };
enum class FeedForward : std::uint8_t { gated_silu, gelu, experts };
enum class Biases : std::uint8_t { none, qkv, as_configured };
enum class Window : std::uint8_t { none, unless_null, if_switched_on };

/// The defaults are Llama's.
struct FamilyTraits {
  std::string_view model_type;
  TensorNames names;
  Norm norm = Norm::rms;
  FeedForward feed_forward = FeedForward::gated_silu;
  Biases attention_biases = Biases::as_configured;
  Window window = Window::none;     ///< when a config's sliding_window counts
  bool side_by_side = false;        ///< attention and the feed-forward read the same norm
  bool interleaved_rotary = false;  ///< as in `kernels::Rotary`
  bool head_bias = false;
  bool head_norm = false;    ///< as in `kernels::HeadNorm`
  bool multipliers = false;  ///< its config has `Multipliers`
  /// As transformers saves them, and as version 5 does with save_original_format=False.
  std::array<ExpertNames, 2> expert_names;
};

inline constexpr ExpertNames stacked_in_mlp{"mlp.gate.weight", "mlp.experts.gate_up_proj", "",
                                            "mlp.experts.down_proj"};

/// In the order of `Family`.
// clang-format off
inline constexpr auto families = std::to_array<FamilyTraits>({
  {.model_type = "llama"},
  {.model_type = "gptj",
   .names = {"transformer.", "wte", "h", "ln_f", "ln_1", "attn.", "out_proj", "mlp.fc_in", "mlp.fc_out"},
   .norm = Norm::layer, .feed_forward = FeedForward::gelu, .attention_biases = Biases::none,
   .side_by_side = true, .interleaved_rotary = true, .head_bias = true},
  {.model_type = "mistral", .attention_biases = Biases::none, .window = Window::unless_null},
  {.model_type = "qwen2", .attention_biases = Biases::qkv, .window = Window::if_switched_on},
  {.model_type = "qwen3", .window = Window::if_switched_on, .head_norm = true},
  {.model_type = "mixtral", .feed_forward = FeedForward::experts, .attention_biases = Biases::none,
   .window = Window::unless_null,
   .expert_names = {{{"block_sparse_moe.gate.weight", "block_sparse_moe.experts.{}.w1.weight",
                      "block_sparse_moe.experts.{}.w3.weight", "block_sparse_moe.experts.{}.w2.weight"},
                     stacked_in_mlp}}},
  {.model_type = "qwen3_moe", .feed_forward = FeedForward::experts, .window = Window::if_switched_on,
   .head_norm = true,
   .expert_names = {{{"mlp.gate.weight", "mlp.experts.{}.gate_proj.weight", "mlp.experts.{}.up_proj.weight",
                      "mlp.experts.{}.down_proj.weight"},
                     stacked_in_mlp}}},
  {.model_type = "granitemoe", .feed_forward = FeedForward::experts, .multipliers = true,
   .expert_names = {{{"block_sparse_moe.router.layer.weight", "block_sparse_moe.input_linear.weight", "",
                      "block_sparse_moe.output_linear.weight"},
                     {"block_sparse_moe.router.weight", "block_sparse_moe.experts.gate_up_proj", "",
                      "block_sparse_moe.experts.down_proj"}}}},
});
// clang-format on

constexpr const FamilyTraits& traits_of(Family family) {
  return families.at(static_cast<std::size_t>(family));
}

}  // namespace hpinfer::models

// The fused operations that models are written in.
//
// Activations are dense, and held as formats.hpp says: images are NHWC, and text is one row per token
// with the sequences packed end to end. Sums are taken in fp32.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "kernels/device.hpp"
#include "kernels/exchange_kind.hpp"
#include "kernels/random.hpp"

namespace hpinfer::kernels {

/// Part of a seeded tensor: element (row, column) is
/// mean + deviation * random_bell(key, first_index + row * row_stride + column).
struct SeededBlock {
  RandomKey key;
  float mean = 0;
  float deviation = 0;
  std::uint32_t first_index = 0;
  std::uint32_t row_stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// A row-major tensor that is generated or read on demand, so that no model is ever held in fp32.
struct Weights {
  std::int64_t count = 0;  ///< 0: the op has no such tensor
  /// Fills `out` with the elements from `first` on. Several threads may call it at once.
  std::function<void(std::int64_t first, std::span<float> out)> read;
  /// If there are any, they are what `read` gives, end to end, for a device that can make it faster itself.
  std::vector<SeededBlock> seeded;
};

enum class Activation : std::uint8_t { none, relu, gelu };

/// output = activation(conv(input) + residual + bias)
struct Conv {
  int in_size = 0;  ///< height and width
  int in_channels = 0;
  int out_channels = 0;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  Weights weight;  ///< [out_channels][kernel][kernel][in_channels]
  Weights bias;    ///< [out_channels]
  bool residual = false;
  Activation activation = Activation::none;

  [[nodiscard]] int out_size() const { return ((in_size + 2 * padding - kernel) / stride) + 1; }
};

/// `conv` on 8-bit RGB images, each byte taken as (byte / 255 - mean) / deviation before the padding.
struct ImageConv {
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  Conv conv;
};

/// The largest of 3 x 3, with stride 2 and padding 1.
struct MaxPool {
  int in_size = 0;
  int channels = 0;

  [[nodiscard]] int out_size() const { return (in_size + 1) / 2; }
};

/// The mean of each channel over an image: one row per sample.
struct AveragePool {
  int in_size = 0;
  int channels = 0;
};

/// output = activation(input * transpose(weight) + bias + residual), row by row.
/// GELU may be the erf or the tanh form; they differ by less than 5e-4.
struct Linear {
  int in_features = 0;
  int out_features = 0;  ///< any count: heads have 2 or 1000
  Weights weight;        ///< [out_features][in_features]
  Weights bias;          ///< [out_features], or none
  bool residual = false;
  Activation activation = Activation::none;
  bool fp32_output = false;  ///< a model's head; never with a residual or an activation
};

struct LayerNorm {
  int width = 0;
  float epsilon = 0;
  Weights gain;
  Weights bias;
};

/// norm(words[token] + positions[place in its sequence]) of int32 tokens. A token outside the
/// vocabulary, which only damaged input holds, reads as token 0.
struct Embed {
  int vocabulary = 0;
  int max_positions = 0;
  Weights words;      ///< [vocabulary][norm.width]
  Weights positions;  ///< [max_positions][norm.width]
  LayerNorm norm;
};

/// softmax(scale * Q * transpose(K)) * V within each sequence, unmasked.
/// Input rows are [Q, K, V][heads][head_size]; output rows are [heads][head_size].
struct Attention {
  int heads = 0;
  int head_size = 0;
  float scale = 0;
};

/// words[token - first_token] of int32 tokens; zeros for a token that another shard holds.
struct TokenEmbed {
  int first_token = 0;
  int tokens = 0;
  int width = 0;
  Weights words;  ///< [tokens][width]
};

/// input / sqrt(mean(input * input) + epsilon) * gain, row by row.
struct RmsNorm {
  int width = 0;
  float epsilon = 0;
  Weights gain;
};

/// silu(gate) * up, of input rows [gate, up][width].
struct GatedSilu {
  int width = 0;
};

/// Turns pair j of a head by the angle position * frequencies[j]. The rest of the head stays as it is.
struct Rotary {
  std::vector<float> frequencies;
  bool interleaved = false;  ///< pair j is elements (2j, 2j + 1), as in GPT-J; else (j, j + pairs)
};

/// An `RmsNorm` of each head of Q and K, as in Qwen3.
struct HeadNorm {
  float epsilon = 0;
  Weights query_gain;  ///< [head_size], or none
  Weights key_gain;

  [[nodiscard]] bool applies() const { return query_gain.count > 0; }
};

inline constexpr int page_tokens = 16;

/// Norms and turns Q and K, adds K and V to the cache, and attends causally to all of a sample's cached
/// tokens. All samples may be unused.
/// Input rows are [heads + 2 * kv_heads][head_size]: Q, K, V. Output rows are [heads][head_size].
/// Samples of one row come before the others; a `Shape::longest` of 1 means that there are no others.
/// The backend lays out each page. A page may hold anything finite from an earlier sample.
struct PagedAttention {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float scale = 0;
  Rotary rotary;
  int pages_per_sample = 0;  ///< the width of `Operands::pages`
  int cache_pages = 0;       ///< the pages of `Operands::cache`
  HeadNorm head_norm;

  [[nodiscard]] std::int64_t page_elements() const {
    return std::int64_t{2} * kv_heads * page_tokens * head_size;
  }
};

// A mixture of experts is `Route`, `Experts` and `Collect`. routing.hpp has the rows that pass between them,
// and their limits. Widths are multiples of 16.

/// Picks each row's experts, and writes the dispatch rows. Its `residual` is the router's fp32 logits, which
/// give the picks their weights. An unused row becomes zeros, with `no_expert` for every pick.
struct Route {
  int width = 0;
  int experts = 0;
  int top_k = 0;
  bool renormalises = true;  ///< the softmax is over the picked logits, and not over all
  float gain = 1;            ///< of the weights
  /// Empty: the picks are the largest logits, where NaN counts as minus infinity. Otherwise, by expert: they
  /// are those with the least `draw_ticket`. Either way the best comes first, and a tie goes to the lower.
  std::vector<std::uint32_t> draw_costs;
  RandomKey draw_key;
  /// The `mark_of` each expert as the model has it, from which the expected receipts follow.
  std::function<std::uint32_t(int expert)> mark;
  int layer = 0;  ///< its place in `Operands::picked`, among `layers`
  int layers = 1;
};

/// down * (silu(gate * x) * (up * x))
struct Expert {
  Weights gate_up;  ///< [gate, up][inner_width][width]
  Weights down;     ///< [width][inner_width]
};

/// From dispatch rows to return rows: the weighted sum over those of a row's picks that are among `experts`,
/// and their receipts. It writes every row, and drops no pick. A damaged row may hold anything; only the
/// first `experts.size()` of its picks that are here then count.
///
/// With an 8-bit input, each tensor of an expert is rounded by its own `weight_scales`, and each row that
/// enters `down` is rounded with the `scale_for` its largest magnitude.
struct Experts {
  int width = 0;
  int inner_width = 0;
  int top_k = 0;
  int first_expert = 0;
  std::vector<Expert> experts;
  int all_experts = 0;  ///< on all ranks; a pick is here with the chance experts.size() / all_experts
  int ranks = 1;        ///< the rows are equal parts from this many ranks
  int rank = 0;         ///< the part that is this rank's own
};

/// residual + the values of return rows. It counts the rows whose receipts are not `Operands::receipts`.
struct Collect {
  int width = 0;
  bool residual = false;
};

/// Rows pass between ranks. An engine puts its group's own in place of a backend's, which acts as if every
/// rank had this one's input, and receives noise. Both tensors have the format of the output.
struct Exchange {
  ExchangeKind kind = ExchangeKind::all_reduce;
  int ranks = 2;
  int width = 0;
  int trailer_bytes = 0;  ///< that follow the `width` elements of each row

  /// Of one rank's rows, which `Shape::rows` counts. The large side of a gather or scatter has `ranks` parts.
  [[nodiscard]] std::size_t part_bytes(int rows, DataType type) const {
    return rows * (width * size_of(type) + trailer_bytes);
  }
};

/// The last row of each sample: `Shape::samples` rows, with zeros for unused samples.
struct LastRows {
  int width = 0;
};

/// What `ArgMax` writes for each row.
struct Choice {
  float logit = 0;
  std::int32_t token = 0;
};

/// The first of the largest values in each fp32 row, counting from `first_token`. NaN is never chosen;
/// a row of nothing else gives its first token and minus infinity.
struct ArgMax {
  int first_token = 0;
  int tokens = 0;
};

/// Reads its input as fast as memory allows, and writes the exclusive or of its uint64 words.
struct Scan {
  std::int64_t bytes = 0;  ///< a multiple of 4096
};

/// Copies its input as fast as memory allows.
struct Copy {
  std::int64_t bytes = 0;
};

/// A * transpose(B) of square matrices, in fp64 whatever the precision. The input is A, and then B.
struct DoubleProduct {
  std::int64_t order = 0;  ///< a multiple of 8
};

/// One uint64 per sample: the `checksum` of its rows of raw input, placed behind `Operands::past` rows.
struct Checksum {
  std::int64_t words_per_row = 0;  ///< 32-bit words
};

/// Occupies the stream for a fixed time.
struct Hold {
  double seconds = 0;
};

using Op = std::variant<Conv, ImageConv, MaxPool, AveragePool, Linear, LayerNorm, Embed, Attention,
                        TokenEmbed, RmsNorm, GatedSilu, PagedAttention, Route, Experts, Collect, Exchange,
                        LastRows, ArgMax, Scan, Copy, DoubleProduct, Checksum, Hold>;

/// The bucket that an op is prepared for. A batch may leave part of it unused; what an op writes there
/// is of no account, but it must not reach the used part, and must stay finite.
struct Shape {
  int samples = 0;
  int rows = 0;     ///< tokens for text; otherwise equal to `samples`
  int longest = 1;  ///< no sample has more rows

  auto operator<=>(const Shape&) const = default;
};

/// What the ops of one mixture of experts add to. The counts wrap round.
struct ExpertTally {
  std::uint32_t picks = 0;           ///< that `Experts` served
  std::uint32_t experts = 0;         ///< that had any, so that their weights were read
  std::uint32_t visitors = 0;        ///< rows of other ranks that had any
  std::uint32_t wrong_receipts = 0;  ///< rows, by `Collect`
};

/// Fixed device addresses, aligned to 256 bytes but for `tally`. None overlap, but a host's Conv may write
/// on its residual.
struct Operands {
  const void* input = nullptr;
  const void* residual = nullptr;
  void* output = nullptr;
  /// samples + 1 entries, read when the op runs: sample i has rows [starts[i], starts[i + 1]).
  /// Unused samples come last and have no rows.
  const std::int32_t* starts = nullptr;
  void* scratch = nullptr;  ///< `Layer::scratch_bytes`, shared by all ops; it holds anything
  // For a language model; null otherwise. The first two are read when the op runs.
  const std::int32_t* past = nullptr;   ///< by sample: the tokens before its first row; 0 if unused
  const std::int32_t* pages = nullptr;  ///< [samples][pages_per_sample]: all are pages of the cache
  void* cache = nullptr;                ///< this op's own [cache_pages][page_elements], at first zeroed
  void* wide_output = nullptr;          ///< with `Formats::wide_copy`
  // For a mixture of experts.
  const std::uint64_t* sample_keys = nullptr;  ///< by sample, for `Route`'s draws; read when the op runs
  std::int16_t* picked = nullptr;              ///< [rows][layers][top_k]: `Route` notes its experts here
  std::uint64_t* receipts = nullptr;           ///< by row: `Route` writes those that `Collect` is to find
  ExpertTally* tally = nullptr;
};

}  // namespace hpinfer::kernels

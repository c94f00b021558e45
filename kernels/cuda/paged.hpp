// A `PagedAttention` with its shape and addresses filled in, and the kernels that it takes, in their order.
#pragma once

#include <cstdint>

#include "kernels/backend.hpp"
#include "kernels/cuda/output.hpp"

namespace hpinfer::kernels::cuda {

constexpr int widest_paged_head = 256;

/// A page is [kv_heads][keys, values][panels][page_tokens][columns of a panel]. A warp then reads eight
/// tokens of a panel as 512 adjacent bytes. A head that is not whole panels is a single panel of its own
/// width. In fp8 a panel is [8 tokens][packs of 8 columns][that token, and the one 8 further][8 columns], so
/// that a lane gets the same elements from one load of 16 bytes as it does from two in 16 bits.
constexpr int panel_columns = 32;

struct Paged {
  DataType type = DataType::fp16;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float log2_scale = 0;  ///< of the scores of the cache's elements, for a softmax in powers of 2
  int pairs = 0;         ///< of the rotation
  bool interleaved = false;
  const float* frequencies = nullptr;
  float norm_epsilon = 0;
  const float* query_gain = nullptr;  ///< null without a `HeadNorm`
  const float* key_gain = nullptr;
  int pages_per_sample = 0;
  /// The context of a one-row sample is split between warps, each with this many pages.
  int split_pages = 0;
  Shape shape;
  Operands operands;
  Output output;
  void* queries =
      nullptr;  ///< once turned: in the output if that is wide, and else at the end of the scratch
  DataType cache_type = type;  ///< or fp8
  Fp8Cache cache_scales{};

  [[nodiscard]] constexpr int group() const { return heads / kv_heads; }
  [[nodiscard]] constexpr int splits() const { return (pages_per_sample + split_pages - 1) / split_pages; }

  /// The scratch memory holds [samples][heads][splits] partial results: [head_size] outputs for each, and
  /// after all of those a mass for each, which is the log2 of its softmax's denominator.
  [[nodiscard]] constexpr std::int64_t partials() const {
    return std::int64_t{shape.samples} * heads * splits();
  }
  [[nodiscard]] constexpr std::int64_t scratch_floats() const { return partials() * (head_size + 1); }
};

/// What `layer`, which the backend loaded for a `PagedAttention`, gives to its kernels.
[[nodiscard]] Paged paged_of(const Layer& layer, const Shape& shape, const Operands& operands);

/// The samples of one row, or the others.
enum class Phase : std::uint8_t { decode, prefill };

/// Norms and turns Q and K, adds K and V to the cache, writes the `queries`, and zeroes the output's unused
/// rows.
void rotate_and_cache(const Paged& paged, Stream& stream);

/// All that follows `rotate_and_cache`.
void attend_cached(const Paged& paged, Stream& stream);

/// Either `attend` writes the output in prefill, and partial results in decode.
[[nodiscard]] bool suits_tensor_cores(const Paged& paged);
void attend_on_tensor_cores(const Paged& paged, Phase phase, Stream& stream);
void attend_plainly(const Paged& paged, Phase phase, Stream& stream);

/// Turns partial results into the output.
void merge_splits(const Paged& paged, Stream& stream);

}  // namespace hpinfer::kernels::cuda

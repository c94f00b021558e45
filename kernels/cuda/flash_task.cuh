// What the flash kernels share: how the work is dealt out to blocks, and the running softmax.
#pragma once

#include <cmath>

#include "kernels/cuda/flash.hpp"
#include "kernels/cuda/paged_task.cuh"

namespace hpinfer::kernels::cuda {

constexpr int flash_warps = 4;
constexpr int flash_threads = flash_warps * warp_size;
constexpr int flash_keys = 64;

constexpr int flash_queries(int strips) { return flash_warps * 16 * strips; }

/// A block's work, and where it finds things. The queries of a KV head are counted [rows][group].
template <class T, int HeadSize, bool Cached>
struct FlashTask {
  __device__ FlashTask(const Flash& flash, int block_queries)
      : f(flash), group(Cached ? f.heads / f.kv_heads : 1), kv_head(blockIdx.x % f.kv_heads) {
    const std::int32_t* starts = f.operands.starts;
    // Backwards, so that the queries with the most keys start first.
    const int block = (gridDim.x - 1 - blockIdx.x) / f.kv_heads;
    const auto first_block = [&](int of) { return first_block_of(of, starts[of] * group, block_queries); };
    sample = last_up_to_together(block, f.shape.samples - 1, first_block);
    first_row = starts[sample];
    rows = starts[sample + 1] - first_row;
    past = Cached ? f.operands.past[sample] : 0;
    first_query = (block - first_block(sample)) * block_queries;
    end_query = Cached && rows == 1 ? 0 : std::min(first_query + block_queries, rows * group);
  }

  /// A query past the end stands for the last.
  [[nodiscard]] __device__ int keys_seen(int query) const {
    return Cached ? past + std::min(query, end_query - 1) / group + 1 : rows;
  }
  [[nodiscard]] __device__ std::int64_t output_index(int query) const {
    return (std::int64_t{first_row + query / group} * f.heads + kv_head * group + query % group) * HeadSize;
  }
  [[nodiscard]] __device__ const T* packed(int row, int part) const {
    return static_cast<const T*>(f.operands.input) +
           ((std::int64_t{first_row + row} * 3 + part) * f.heads + kv_head) * HeadSize;
  }
  [[nodiscard]] __device__ const T* query_at(int query, int column) const {
    return (Cached ? static_cast<const T*>(f.operands.input) + output_index(query) : packed(query, 0)) +
           column;
  }
  /// The keys of the cache's page that has `key`.
  template <class C>
  [[nodiscard]] __device__ const C* page_of(unsigned key) const {
    const std::int64_t page = f.operands.pages[sample * f.pages_per_sample + key / page_tokens];
    return static_cast<const C*>(f.operands.cache) +
           (page * f.kv_heads + kv_head) * (2 * page_tokens * HeadSize);
  }
  /// Its value lies `value_distance` behind it.
  [[nodiscard]] __device__ const T* key_at(int key, int column) const {
    if (!Cached) return packed(key, 1) + column;
    const unsigned token = key;
    return page_of<T>(token) + panel_place<T>(token % page_tokens, column);
  }
  [[nodiscard]] __device__ int value_distance() const { return (Cached ? page_tokens : f.heads) * HeadSize; }

  const Flash& f;
  int group;
  int kv_head;
  int sample;
  int first_row;
  int rows;
  int past;
  int first_query;
  int end_query;
};

/// Gives lane q of a quad word q of each of the quad's lanes.
__device__ inline void transpose_in_quad(std::array<std::uint32_t, 4>& words) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool upper = threadIdx.x / distance % 2 != 0;
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const int low = distance == 1 ? 2 * pair : pair;
      const std::uint32_t got =
          __shfl_xor_sync(whole_warp, upper ? words[low] : words[low + distance], distance);
      words[low] = upper ? got : words[low];
      words[low + distance] = upper ? words[low + distance] : got;
    }
  }
}

template <int Strips>
using FlashScores = std::array<std::array<std::array<float, 4>, flash_keys / 8>, Strips>;

/// The weighted values of a warp's queries so far. A lane has two queries of each strip, 8 rows apart, and
/// two columns of each tile of 8. The highest score has the weight 2 to the power of `Lift`.
template <int HeadSize, int Strips, int Lift = 0>
class FlashSums {
 public:
  using Scores = FlashScores<Strips>;

  __device__ FlashSums() {
#pragma unroll
    for (float& value : highest_) value = -INFINITY;
  }

  /// The place of the lane's query among the warp's.
  __device__ static int own_query(int own) { return own * 8 + threadIdx.x % warp_size / 4; }

  /// `seen` counts from the first of these keys.
  __device__ static void hide(Scores& scores, int own, int seen) {
    const int left = seen - static_cast<int>(threadIdx.x % 4 * 2);
#pragma unroll
    for (int i = 0; i < own_keys; ++i)
      if (i / 2 * 8 + i % 2 >= left) at(scores, own, i) = -INFINITY;
  }

  /// Turns scores into weights, and fades what has been summed so far. Every query has seen a key by now.
  __device__ void weigh(Scores& scores, float scale) {
#pragma unroll
    for (int own = 0; own < 2 * Strips; ++own) {
      float now = highest_[own];
#pragma unroll
      for (int i = 0; i < own_keys; ++i) now = fmaxf(now, at(scores, own, i));
      now = lane_reduce<4>(now, Larger{});
      const float fade = quick_exp2((highest_[own] - now) * scale);
      highest_[own] = now;
      totals_[own] *= fade;
#pragma unroll
      for (int i = 0; i < own_keys; ++i) {
        at(scores, own, i) = quick_exp2(at(scores, own, i) * scale - (now * scale - Lift));
        totals_[own] += at(scores, own, i);
      }
#pragma unroll
      for (int i = 0; i < HeadSize / 4; ++i) at(sums_, own, i) *= fade;
    }
  }

 protected:
  /// From a `sum` to `scale` times its weighted mean. The whole warp calls it.
  __device__ float share(int own, float scale) const { return __fdividef(scale, lane_sum<4>(totals_[own])); }
  __device__ float sum(int own, int column) { return at(sums_, own, column); }

  std::array<std::array<std::array<float, 4>, HeadSize / 8>, Strips> sums_{};

 private:
  static constexpr int own_keys = flash_keys / 4;

  template <class Tiles>
  __device__ static float& at(Tiles& tiles, int own, int column) {
    return tiles[own / 2][column / 2][own % 2 * 2 + column % 2];
  }

  std::array<float, 2 * Strips> highest_;
  std::array<float, 2 * Strips> totals_{};  ///< over this lane's keys
};

template <class T, int HeadSize>
__device__ void zero_unused_rows(const Flash& f) {
  const std::int64_t row_packs = f.heads * HeadSize / pack_size;
  for (std::int64_t pack = f.operands.starts[f.shape.samples] * row_packs + grid_thread();
       pack < f.shape.rows * row_packs; pack += grid_threads())
    store_output<T>(Pack{}, f.output, pack * pack_size);
}

inline void launch_flash(const char* name, void (*kernel)(Flash), int shared_bytes, Flash flash,
                         Stream& stream) {
  const int blocks = first_block_of(flash.shape.samples, flash.shape.rows * (flash.heads / flash.kv_heads),
                                    flash_queries(flash.strips));
  // The scale also multiplies the minus infinity of hidden keys, so it must not be 0.
  flash.log2_scale = std::max(flash.log2_scale, 1e-20F);
  launch(name, kernel, {dim3(blocks * flash.kv_heads), dim3(flash_threads), shared_bytes, true}, stream,
         flash);
}

}  // namespace hpinfer::kernels::cuda

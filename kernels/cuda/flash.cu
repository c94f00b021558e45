// A block takes some queries of one sample and KV head through the keys, 64 at a time, with a running
// softmax. The next keys and values are on their way to shared memory meanwhile.
#include "kernels/cuda/flash.hpp"

#include <cmath>

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/paged_task.cuh"

namespace hpinfer::kernels::cuda {
namespace {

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
  /// Its value lies `value_distance` behind it.
  [[nodiscard]] __device__ const T* key_at(int key, int column) const {
    if (!Cached) return packed(key, 1) + column;
    const unsigned token = key;
    const std::int64_t page = f.operands.pages[sample * f.pages_per_sample + token / page_tokens];
    return static_cast<const T*>(f.operands.cache) +
           (page * f.kv_heads + kv_head) * (2 * page_tokens * HeadSize) +
           panel_place(token % page_tokens, column);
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
__device__ void transpose_in_quad(std::array<std::uint32_t, 4>& words) {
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

/// A warp's queries. A lane has two of each strip, 8 rows apart, and two columns of each tile of 8.
template <class T, int HeadSize, int Strips>
class FlashWarp {
 public:
  static constexpr int row_bytes = HeadSize * sizeof(T);
  using Scores = std::array<std::array<std::array<float, 4>, flash_keys / 8>, Strips>;

  __device__ FlashWarp() {
#pragma unroll
    for (float& value : highest_) value = -INFINITY;
  }

  /// The place of the lane's query among the warp's.
  __device__ static int own_query(int own) { return own * 8 + threadIdx.x % warp_size / 4; }

  __device__ static Scores score(Shared queries, Shared keys) {
    const int lane = threadIdx.x % warp_size;
    Scores scores{};
#pragma unroll
    for (int step = 0; step < HeadSize / 16; ++step) {
      std::array<std::array<std::uint32_t, 4>, Strips> a;
#pragma unroll
      for (int strip = 0; strip < Strips; ++strip)
        a[strip] = load_matrices(queries + 16 * strip * row_bytes +
                                 swizzled(lane % 16, 2 * step + lane / 16, row_bytes));
#pragma unroll
      for (int tile = 0; tile < flash_keys / 8; tile += 2) {
        const auto b = load_matrices(keys + 8 * tile * row_bytes +
                                     swizzled(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2, row_bytes));
#pragma unroll
        for (int strip = 0; strip < Strips; ++strip) {
          multiply_add<type_of<T>>(a[strip], {b[0], b[1]}, scores[strip][tile]);
          multiply_add<type_of<T>>(a[strip], {b[2], b[3]}, scores[strip][tile + 1]);
        }
      }
    }
    return scores;
  }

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
        at(scores, own, i) = quick_exp2(at(scores, own, i) * scale - now * scale);
        totals_[own] += at(scores, own, i);
      }
#pragma unroll
      for (int i = 0; i < HeadSize / 4; ++i) at(sums_, own, i) *= fade;
    }
  }

  __device__ void mix(const Scores& weights, Shared values) {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int step = 0; step < flash_keys / 16; ++step) {
      std::array<std::array<std::uint32_t, 4>, Strips> a;
#pragma unroll
      for (int i = 0; i < 4 * Strips; ++i) {
        const auto& tile = weights[i / 4][2 * step + i % 4 / 2];
        a[i / 4][i % 4] = pair_of<T>(tile[i % 2 * 2], tile[i % 2 * 2 + 1]);
      }
#pragma unroll
      for (int tile = 0; tile < HeadSize / 8; tile += 2) {
        const auto b = load_matrices<true>(values + 16 * step * row_bytes +
                                           swizzled(lane % 16, tile + lane / 16, row_bytes));
#pragma unroll
        for (int strip = 0; strip < Strips; ++strip) {
          multiply_add<type_of<T>>(a[strip], {b[0], b[1]}, sums_[strip][tile]);
          multiply_add<type_of<T>>(a[strip], {b[2], b[3]}, sums_[strip][tile + 1]);
        }
      }
    }
  }

  /// The whole warp calls it.
  __device__ void store(int own, bool used, const Output& output, std::int64_t index) {
    const float share = __fdividef(1.0F, lane_sum<4>(totals_[own]));
#pragma unroll
    for (int first = 0; first < HeadSize / 8; first += 4) {
      std::array<std::uint32_t, 4> words;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words[i] =
            pair_of<T>(at(sums_, own, 2 * (first + i)) * share, at(sums_, own, 2 * (first + i) + 1) * share);
      transpose_in_quad(words);
      if (used) store_output<T>(unpack<T>(words), output, index + (first + threadIdx.x % 4) * pack_size);
    }
  }

 private:
  static constexpr int own_keys = flash_keys / 4;

  template <class Tiles>
  __device__ static float& at(Tiles& tiles, int own, int column) {
    return tiles[own / 2][column / 2][own % 2 * 2 + column % 2];
  }

  std::array<std::array<std::array<float, 4>, HeadSize / 8>, Strips> sums_{};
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

/// Shared memory holds the queries, and then two stages of keys and values.
template <class T, int HeadSize, int Strips, bool Cached>
__device__ void attend_block(const Flash& f, const FlashTask<T, HeadSize, Cached>& task) {
  using Warp = FlashWarp<T, HeadSize, Strips>;
  constexpr int row_bytes = Warp::row_bytes;
  constexpr int row_step = flash_threads / (HeadSize / pack_size);
  const int copied_row = threadIdx.x / (HeadSize / pack_size);
  const int copied_chunk = threadIdx.x % (HeadSize / pack_size);
  const Shared copied = swizzled(copied_row, copied_chunk, row_bytes);
  const int end_key = task.keys_seen(task.end_query - 1);
  const auto keys_of = [](int first_key) -> Shared {
    return dynamic_shared() +
           (flash_queries(Strips) + first_key / flash_keys % 2 * 2 * flash_keys) * row_bytes;
  };
  const auto load_keys = [&](int first_key) {
    std::array<const T*, flash_keys / row_step> keys;
#pragma unroll
    for (int row = 0; row < flash_keys; row += row_step)
      keys[row / row_step] =
          task.key_at(std::min(first_key + copied_row + row, end_key - 1), copied_chunk * pack_size);
#pragma unroll
    for (int row = 0; row < flash_keys; row += row_step) {
      const Shared to = keys_of(first_key) + copied + row * row_bytes;
      const bool wanted = first_key + copied_row + row < end_key;
      begin_copy(to, keys[row / row_step], wanted);
      begin_copy(to + flash_keys * row_bytes, keys[row / row_step] + task.value_distance(), wanted);
    }
    group_copies();
  };

#pragma unroll
  for (int row = 0; row < flash_queries(Strips); row += row_step) {
    const int query = task.first_query + copied_row + row;
    begin_copy(dynamic_shared() + copied + row * row_bytes, task.query_at(query, copied_chunk * pack_size),
               query < task.end_query);
  }
  load_keys(0);
  const int warp_row = threadIdx.x / warp_size * 16 * Strips;
  const int first_query = task.first_query + warp_row;
  const int seen_by_all = task.keys_seen(first_query);
  const int seen_by_any = first_query < task.end_query ? task.keys_seen(first_query + 16 * Strips - 1) : 0;
  Warp warp;
#pragma unroll 1
  for (int first_key = 0; first_key < end_key; first_key += flash_keys) {
    await_copies<0>();
    __syncthreads();
    if (first_key + flash_keys < end_key) load_keys(first_key + flash_keys);
    if (first_key >= seen_by_any) continue;
    auto scores = Warp::score(dynamic_shared() + warp_row * row_bytes, keys_of(first_key));
    if (first_key + flash_keys > seen_by_all) {
#pragma unroll
      for (int own = 0; own < 2 * Strips; ++own)
        Warp::hide(scores, own, task.keys_seen(first_query + Warp::own_query(own)) - first_key);
    }
    warp.weigh(scores, f.log2_scale);
    warp.mix(scores, keys_of(first_key) + flash_keys * row_bytes);
  }
  if (seen_by_any == 0) return;
#pragma unroll
  for (int own = 0; own < 2 * Strips; ++own) {
    const int query = first_query + Warp::own_query(own);
    warp.store(own, query < task.end_query, f.output, task.output_index(query));
  }
}

template <class T, int HeadSize, int Strips, bool Cached>
__global__ void __launch_bounds__(flash_threads, HeadSize* Strips <= 64 ? 4 : 2)
    flash_attention(const __grid_constant__ Flash f) {
  if constexpr (compiling_mma(type_of<T>)) {
    await_earlier_kernels();
    if (!Cached) zero_unused_rows<T, HeadSize>(f);
    const FlashTask<T, HeadSize, Cached> task(f, flash_queries(Strips));
    if (task.first_query < task.end_query) attend_block<T, HeadSize, Strips, Cached>(f, task);
  }
}

using FlashKernel = void (*)(Flash);

/// Null where there is none. These are the heads of the built-in models.
template <class T>
FlashKernel flash_kernel(int head_size, bool cached, int strips) {
  if (cached) return head_size == 128 ? flash_attention<T, 128, 2, true> : nullptr;
  if (head_size != 64) return nullptr;
  return strips == 1 ? flash_attention<T, 64, 1, false> : flash_attention<T, 64, 2, false>;
}

FlashKernel flash_kernel(DataType type, int head_size, bool cached, int strips) {
  if (type == DataType::fp16) return flash_kernel<__half>(head_size, cached, strips);
  return type == DataType::bf16 ? flash_kernel<__nv_bfloat16>(head_size, cached, strips) : nullptr;
}

}  // namespace

bool has_flash(DataType type, int head_size, bool paged) {
  const FlashKernel kernel = flash_kernel(type, head_size, paged, 2);
  return kernel != nullptr && has_mma(type, architecture_of(kernel)) && !is_disabled(Feature::flash);
}

void attend_flash(const Flash& flash, Stream& stream) {
  const int queries = flash_queries(flash.strips);
  const int blocks =
      first_block_of(flash.shape.samples, flash.shape.rows * (flash.heads / flash.kv_heads), queries);
  const int shared_bytes = (queries + 4 * flash_keys) * flash.head_size * size_of(flash.type);
  // The scale also multiplies the minus infinity of hidden keys, so it must not be 0.
  Flash scaled = flash;
  scaled.log2_scale = std::max(flash.log2_scale, 1e-20F);
  launch("flash_attention",
         flash_kernel(flash.type, flash.head_size, flash.operands.cache != nullptr, flash.strips),
         {dim3(blocks * flash.kv_heads), dim3(flash_threads), shared_bytes, true}, stream, scaled);
}

}  // namespace hpinfer::kernels::cuda

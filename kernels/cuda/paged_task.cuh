// How paged attention is dealt out to warps, and where they find things.
#pragma once

#include "kernels/cuda/bytes.cuh"
#include "kernels/cuda/paged.hpp"

namespace hpinfer::kernels::cuda {

/// Calls `use` with values of the C++ types of the queries and of the cache. The kernels call them T and C.
template <class Use>
void with_types(const Paged& p, const Use& use) {
  with_type(p.type, [&](auto wide) {
    if (is_8_bit(p.cache_type))
      use(wide, Fp8{});
    else
      use(wide, wide);
  });
}

/// Whether the architecture that is being compiled has kernels on tensor cores for these types.
template <class T, class C>
constexpr bool compiling_attention = compiling_mma(is_fp8<C> ? DataType::fp8 : type_of<T>);

/// The keys of one head in one page. Its values follow them.
template <class C>
__device__ C* cached_head(const Paged& p, int page, int kv_head) {
  return static_cast<C*>(p.operands.cache) +
         (std::int64_t{page} * p.kv_heads + kv_head) * (2 * page_tokens * p.head_size);
}

/// Within the keys or the values of a `cached_head` that is whole panels.
template <class C>
constexpr int panel_place(int token, int column) {
  if constexpr (is_fp8<C>) {
    const int pack = (column / panel_columns * 8 + token % 8) * (panel_columns / pack_size) +
                     column % panel_columns / pack_size;
    return (2 * pack + token / 8) * pack_size + column % pack_size;
  }
  return (column / panel_columns * page_tokens + token) * panel_columns + column % panel_columns;
}
template <class C>
__device__ int cached_place(const Paged& p, int token, int column) {
  return p.head_size % panel_columns == 0 ? panel_place<C>(token, column) : token * p.head_size + column;
}

/// Eight adjacent columns of a token's key or value, or as many as the head has left.
struct CachedPack {
  int page = 0;  ///< of the cache
  int kv_head = 0;
  bool is_value = false;
  int token = 0;   ///< within the page
  int column = 0;  ///< a multiple of 8

  template <class C>
  [[nodiscard]] __device__ C* address(const Paged& p) const {
    return cached_head<C>(p, page, kv_head) + (is_value ? page_tokens * p.head_size : 0) +
           cached_place<C>(p, token, column);
  }
};

/// Rounds `pack` to the cache's type, whichever that is. `T` is the wide type.
template <class T>
__device__ void store_in_cache(const Paged& p, Pack pack, const CachedPack& to) {
  const int left = p.head_size - to.column;
  const bool aligned = p.head_size % pack_size == 0;
  if (!is_8_bit(p.cache_type)) return store_pack(pack, to.address<T>(p), left, aligned);
  const float factor = __fdividef(1.0F, to.is_value ? p.cache_scales.value_scale : p.cache_scales.key_scale);
#pragma unroll
  for (float& value : pack) value *= factor;
  store_pack(pack, to.address<Fp8>(p), left, aligned);
}

/// From a sum of weighted elements to its value. The weights add up to `total`.
template <class C>
__device__ float share_of(const Paged& p, float total) {
  return (is_fp8<C> ? p.cache_scales.value_scale : 1.0F) / total;
}

__device__ inline std::int64_t first_partial(const Paged& p, int sample, int head) {
  return (std::int64_t{sample} * p.heads + head) * p.splits();
}
__device__ inline float* partial_outputs(const Paged& p, std::int64_t partial) {
  return static_cast<float*>(p.operands.scratch) + partial * p.head_size;
}
__device__ inline float& partial_mass(const Paged& p, std::int64_t partial) {
  return partial_outputs(p, p.partials())[partial];
}

/// A warp's work: some queries of one sample that share a KV head, against some pages. The queries of a KV
/// head are counted [rows][group]. Each of them sees at least one key of `first_page`.
struct Task {
  int sample = 0;
  int kv_head = 0;
  int split = 0;
  int first_row = 0;  ///< of the sample
  int past = 0;
  int first_query = 0;
  int end_query = 0;
  int first_page = 0;
  int end_page = 0;

  [[nodiscard]] __device__ bool empty() const { return first_query >= end_query || first_page >= end_page; }
  [[nodiscard]] __device__ int position(const Paged& p, int query) const { return past + query / p.group(); }
  [[nodiscard]] __device__ int head(const Paged& p, int query) const {
    return kv_head * p.group() + query % p.group();
  }
  [[nodiscard]] __device__ std::int64_t partial(const Paged& p, int query) const {
    return first_partial(p, sample, head(p, query)) + split;
  }
  /// Of the query's first element, among the queries and in the output.
  [[nodiscard]] __device__ std::int64_t index(const Paged& p, int query) const {
    const std::int64_t row = first_row + query / p.group();
    return (row * p.heads + head(p, query)) * p.head_size;
  }
  template <class C>
  [[nodiscard]] __device__ const C* keys(const Paged& p, int page) const {
    return cached_head<C>(p, p.operands.pages[sample * p.pages_per_sample + page], kv_head);
  }
};

/// In prefill a sample's blocks are numbered from this on, which leaves each sample enough of them.
constexpr int first_block_of(int sample, int first_query, int block_queries) {
  return first_query / block_queries + sample;
}

/// In decode a block is one warp, and the grid is (KV heads x tiles of the group, splits, samples). In
/// prefill it is (KV heads x blocks), and the warps of a block meet the same pages in the L1 cache.
inline Geometry task_geometry(const Paged& p, Phase phase, int warp_queries, int prefill_warps) {
  if (phase == Phase::decode)
    return {dim3(p.kv_heads * ceil_div(p.group(), warp_queries), p.splits(), p.shape.samples),
            dim3(warp_size), 0, true};
  const int blocks = first_block_of(p.shape.samples, p.shape.rows * p.group(), warp_queries * prefill_warps);
  return {dim3(p.kv_heads * blocks), dim3(warp_size, prefill_warps), 0, true};
}

__device__ inline Task own_task(const Paged& p, Phase phase, int warp_queries) {
  await_earlier_kernels();
  const std::int32_t* starts = p.operands.starts;
  // Backwards, so that the queries with the most keys start first.
  int block = (gridDim.x - 1 - blockIdx.x) / p.kv_heads;
  Task task;
  task.sample = blockIdx.z;
  task.kv_head = blockIdx.x % p.kv_heads;
  task.split = blockIdx.y;
  if (phase == Phase::prefill) {
    const auto first_block = [&](int sample) {
      return first_block_of(sample, starts[sample] * p.group(), warp_queries * blockDim.y);
    };
    task.sample = last_up_to(block, p.shape.samples - 1, first_block);
    block -= first_block(task.sample);
  }
  task.first_row = starts[task.sample];
  task.past = p.operands.past[task.sample];
  const int rows = starts[task.sample + 1] - task.first_row;
  if ((rows == 1) != (phase == Phase::decode)) return task;
  task.first_query = (block * blockDim.y + threadIdx.y) * warp_queries;
  task.end_query = std::min(task.first_query + warp_queries, rows * p.group());
  task.first_page = task.split * p.split_pages;
  task.end_page = task.position(p, task.end_query - 1) / page_tokens + 1;
  if (phase == Phase::decode) task.end_page = std::min(task.end_page, task.first_page + p.split_pages);
  return task;
}

}  // namespace hpinfer::kernels::cuda

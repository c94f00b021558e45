// A block takes some queries of one sample and KV head through the keys, 64 at a time, with a running
// softmax. The next keys and values are on their way to shared memory meanwhile.
#include "kernels/cuda/flash.hpp"

#include "kernels/cuda/flash_task.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// A warp's products in 16 bits.
template <class T, int HeadSize, int Strips>
class FlashWarp : public FlashSums<HeadSize, Strips> {
 public:
  static constexpr int row_bytes = HeadSize * sizeof(T);
  using Scores = FlashScores<Strips>;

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
          multiply_add<type_of<T>>(a[strip], {b[0], b[1]}, this->sums_[strip][tile]);
          multiply_add<type_of<T>>(a[strip], {b[2], b[3]}, this->sums_[strip][tile + 1]);
        }
      }
    }
  }

  /// The whole warp calls it.
  __device__ void store(int own, bool used, float scale, const Output& output, std::int64_t index) {
    const float share = this->share(own, scale);
#pragma unroll
    for (int first = 0; first < HeadSize / 8; first += 4) {
      std::array<std::uint32_t, 4> words;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words[i] =
            pair_of<T>(this->sum(own, 2 * (first + i)) * share, this->sum(own, 2 * (first + i) + 1) * share);
      transpose_in_quad(words);
      if (used) store_output<T>(unpack<T>(words), output, index + (first + threadIdx.x % 4) * pack_size);
    }
  }
};

/// A thread's part in copying rows of 16-bit values: one chunk of every `step`-th row.
template <int HeadSize>
struct CopiedChunk {
  static constexpr int row_bytes = 2 * HeadSize;
  static constexpr int step = flash_threads / (HeadSize / pack_size);

  int row = threadIdx.x / (HeadSize / pack_size);
  int chunk = threadIdx.x % (HeadSize / pack_size);
  Shared place = swizzled(row, chunk, row_bytes);
};

/// Two stages of keys and values in shared memory, which they reach as they are.
template <class T, int HeadSize, bool Cached>
class WideStages {
 public:
  static constexpr int row_bytes = CopiedChunk<HeadSize>::row_bytes;
  static constexpr int rows = 4 * flash_keys;

  __device__ WideStages(const FlashTask<T, HeadSize, Cached>& task, int end_key, int first_row)
      : task_(task), end_key_(end_key), first_row_(first_row) {}

  /// The values follow the keys.
  [[nodiscard]] __device__ Shared keys(int first_key) const {
    return dynamic_shared() + (first_row_ + first_key / flash_keys % 2 * 2 * flash_keys) * row_bytes;
  }

  __device__ void load(int first_key) const {
    constexpr int step = CopiedChunk<HeadSize>::step;
    std::array<const T*, flash_keys / step> from;
#pragma unroll
    for (int row = 0; row < flash_keys; row += step)
      from[row / step] =
          task_.key_at(std::min(first_key + copied_.row + row, end_key_ - 1), copied_.chunk * pack_size);
#pragma unroll
    for (int row = 0; row < flash_keys; row += step) {
      const Shared to = keys(first_key) + copied_.place + row * row_bytes;
      const bool wanted = first_key + copied_.row + row < end_key_;
      begin_copy(to, from[row / step], wanted);
      begin_copy(to + flash_keys * row_bytes, from[row / step] + task_.value_distance(), wanted);
    }
    group_copies();
  }

  /// After it the last `load` is whole, and no warp needs the one before.
  __device__ void await() const {
    await_copies<0>();
    __syncthreads();
  }

 private:
  const FlashTask<T, HeadSize, Cached>& task_;
  CopiedChunk<HeadSize> copied_;
  int end_key_;
  int first_row_;
};

/// The same for a cache in fp8. One stage is wide. Behind it the next pages arrive, and each thread widens
/// what it has copied itself, so that an element is widened once for the whole block.
template <class T, int HeadSize>
class Fp8Stages {
 public:
  static constexpr int row_bytes = CopiedChunk<HeadSize>::row_bytes;
  static constexpr int rows = 3 * flash_keys;

  __device__ Fp8Stages(const FlashTask<T, HeadSize, true>& task, int end_key, int first_row)
      : task_(task), end_key_(end_key), wide_(dynamic_shared() + first_row * row_bytes) {}

  [[nodiscard]] __device__ Shared keys(int /*first_key*/) const { return wide_; }

  /// Whole pages: what they hold past the last key is finite, and gets no weight.
  __device__ void load(int first_key) const {
    std::array<const Fp8*, pages> from;
#pragma unroll
    for (int page = 0; page < pages; ++page)
      from[page] = task_.template page_of<Fp8>(std::min(first_key + page * page_tokens, end_key_ - 1)) +
                   panel_place<Fp8>(token_, chunk_ * pack_size);
#pragma unroll
    for (int page = 0; page < pages; ++page) {
      const bool wanted = first_key + page * page_tokens < end_key_;
      begin_copy(arrived(page), from[page], wanted);
      begin_copy(arrived(pages + page), from[page] + task_.value_distance(), wanted);
    }
    group_copies();
  }

  __device__ void await() const {
    await_copies<0>();
    __syncthreads();
#pragma unroll
    for (int part = 0; part < 2 * pages; ++part) {
      const uint4 bits = in_shared<uint4>(arrived(part));
      const Shared to = wide_ + part * page_tokens * row_bytes + swizzled(token_, chunk_, row_bytes);
      in_shared<uint4>(to) = widened_pack<T>(bits.x, bits.y);
      in_shared<uint4>(to + 8 * row_bytes) = widened_pack<T>(bits.z, bits.w);
    }
    __syncthreads();
  }

 private:
  static_assert(page_tokens * HeadSize == 16 * flash_threads, "the block copies the keys of a page at once");
  static constexpr int pages = flash_keys / page_tokens;

  /// This thread's 16 bytes of the keys of each page, and then of the values.
  [[nodiscard]] __device__ Shared arrived(int part) const {
    return wide_ + 2 * flash_keys * row_bytes + (part * flash_threads + threadIdx.x) * 16;
  }

  const FlashTask<T, HeadSize, true>& task_;
  int end_key_;
  Shared wide_;
  // Eight neighbouring threads have two tokens that lie four apart, and so store into different banks.
  int token_ = threadIdx.x / 8 % 4 + threadIdx.x / 4 % 2 * 4;
  int chunk_ = threadIdx.x / warp_size * 4 + threadIdx.x % 4;
};

template <class T, class C, int HeadSize, bool Cached>
using FlashStages = std::conditional_t<is_fp8<C>, Fp8Stages<T, HeadSize>, WideStages<T, HeadSize, Cached>>;

/// Shared memory holds the queries, and then the stages.
template <class T, class C, int HeadSize, int Strips, bool Cached>
__device__ void attend_block(const Flash& f, const FlashTask<T, HeadSize, Cached>& task) {
  using Warp = FlashWarp<T, HeadSize, Strips>;
  constexpr int row_bytes = Warp::row_bytes;
  const CopiedChunk<HeadSize> copied;
  const int end_key = task.keys_seen(task.end_query - 1);
  const FlashStages<T, C, HeadSize, Cached> stages(task, end_key, flash_queries(Strips));
#pragma unroll
  for (int row = 0; row < flash_queries(Strips); row += copied.step) {
    const int query = task.first_query + copied.row + row;
    begin_copy(dynamic_shared() + copied.place + row * row_bytes,
               task.query_at(query, copied.chunk * pack_size), query < task.end_query);
  }
  stages.load(0);
  const int warp_row = threadIdx.x / warp_size * 16 * Strips;
  const int first_query = task.first_query + warp_row;
  const int seen_by_all = task.keys_seen(first_query);
  const int seen_by_any = first_query < task.end_query ? task.keys_seen(first_query + 16 * Strips - 1) : 0;
  Warp warp;
#pragma unroll 1
  for (int first_key = 0; first_key < end_key; first_key += flash_keys) {
    stages.await();
    if (first_key + flash_keys < end_key) stages.load(first_key + flash_keys);
    if (first_key >= seen_by_any) continue;
    auto scores = Warp::score(dynamic_shared() + warp_row * row_bytes, stages.keys(first_key));
    if (first_key + flash_keys > seen_by_all) {
#pragma unroll
      for (int own = 0; own < 2 * Strips; ++own)
        Warp::hide(scores, own, task.keys_seen(first_query + Warp::own_query(own)) - first_key);
    }
    warp.weigh(scores, f.log2_scale);
    warp.mix(scores, stages.keys(first_key) + flash_keys * row_bytes);
  }
  if (seen_by_any == 0) return;
#pragma unroll
  for (int own = 0; own < 2 * Strips; ++own) {
    const int query = first_query + Warp::own_query(own);
    warp.store(own, query < task.end_query, is_fp8<C> ? f.value_scale : 1.0F, f.output,
               task.output_index(query));
  }
}

template <class T, class C, int HeadSize, int Strips, bool Cached>
__global__ void __launch_bounds__(flash_threads, HeadSize* Strips <= 64 ? 4 : 2)
    flash_attention(const __grid_constant__ Flash f) {
  if constexpr (compiling_attention<T, C>) {
    await_earlier_kernels();
    if (!Cached) zero_unused_rows<T, HeadSize>(f);
    const FlashTask<T, HeadSize, Cached> task(f, flash_queries(Strips));
    if (task.first_query < task.end_query) attend_block<T, C, HeadSize, Strips, Cached>(f, task);
  }
}

struct FlashKernel {
  void (*function)(Flash) = nullptr;
  int shared_bytes = 0;
};

template <class T, class C, int HeadSize, int Strips, bool Cached>
FlashKernel flash_kernel_for() {
  using Stages = FlashStages<T, C, HeadSize, Cached>;
  return {flash_attention<T, C, HeadSize, Strips, Cached>,
          (flash_queries(Strips) + Stages::rows) * Stages::row_bytes};
}

/// Empty where there is none. These are the heads of the built-in models.
template <class T>
FlashKernel flash_kernel(const Flash& f, bool cached) {
  if (f.head_size != (cached ? 128 : 64)) return {};
  if (cached)
    return is_8_bit(f.cache_type) ? flash_kernel_for<T, Fp8, 128, 2, true>()
                                  : flash_kernel_for<T, T, 128, 2, true>();
  return f.strips == 1 ? flash_kernel_for<T, T, 64, 1, false>() : flash_kernel_for<T, T, 64, 2, false>();
}

FlashKernel flash_kernel(const Flash& f, bool cached) {
  if (f.type == DataType::fp16) return flash_kernel<__half>(f, cached);
  return f.type == DataType::bf16 ? flash_kernel<__nv_bfloat16>(f, cached) : FlashKernel{};
}

}  // namespace

bool has_flash(DataType type, int head_size, bool paged) {
  const auto kernel = flash_kernel({.type = type, .head_size = head_size}, paged).function;
  return kernel != nullptr && has_mma(type, architecture_of(kernel)) && !is_disabled(Feature::flash);
}

void attend_flash(const Flash& flash, Stream& stream) {
  const FlashKernel kernel = flash_kernel(flash, flash.operands.cache != nullptr);
  launch_flash("flash_attention", kernel.function, kernel.shared_bytes, flash, stream);
}

}  // namespace hpinfer::kernels::cuda

// Paged attention without tensor cores: the rotation, plain attention and the merging of splits.
#include <cmath>

#include "kernels/cuda/paged_task.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int rotation_threads = 256;

/// A column becomes cosine * itself + sine * its partner.
struct alignas(16) Turns {
  std::array<float, widest_paged_head> cosines;
  std::array<float, widest_paged_head> sines;
};

__device__ int partner_of(const Paged& p, int column) {
  if (p.interleaved) return column % 2 == 0 ? column + 1 : column - 1;
  return column < p.pairs ? column + p.pairs : column - p.pairs;
}

__device__ void find_turns(const Paged& p, int position, Turns& turns) {
  for (int pair = threadIdx.x; pair < p.pairs; pair += blockDim.x) {
    float sine = 0;
    float cosine = 0;
    sincosf(position * p.frequencies[pair], &sine, &cosine);
    const int first = p.interleaved ? 2 * pair : pair;
    turns.cosines[first] = turns.cosines[partner_of(p, first)] = cosine;
    turns.sines[first] = -sine;
    turns.sines[partner_of(p, first)] = sine;
  }
}

/// One head of a row, read through its norm if it has one.
template <class T>
struct NormedHead {
  const T* elements;
  const float* gain = nullptr;
  float scale = 1;

  [[nodiscard]] __device__ float at(int column) const {
    const auto value = static_cast<float>(elements[column]);
    return gain != nullptr ? value * scale * gain[column] : value;
  }

  /// Of the `pack` that was loaded from `column`; `left` and `aligned` are those of `load_pack`.
  [[nodiscard]] __device__ Pack normed(Pack pack, int column, int left, bool aligned) const {
    if (gain == nullptr) return pack;
    const Pack gains = load_pack(gain + column, left, aligned);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pack[i] = pack[i] * scale * gains[i];
    return pack;
  }
};

template <class T>
__device__ void turn_pack(const Paged& p, const Turns& turns, const NormedHead<T>& head, int column,
                          Pack& pack) {
  if (!p.interleaved && p.pairs % pack_size == 0 && p.head_size % pack_size == 0) {
    const int partner = partner_of(p, column);
    const Pack partners =
        head.normed(load_pack(head.elements + partner, pack_size, true), partner, pack_size, true);
    const Pack cosines = load_pack(&turns.cosines[column], pack_size, true);
    const Pack sines = load_pack(&turns.sines[column], pack_size, true);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pack[i] = pack[i] * cosines[i] + partners[i] * sines[i];
    return;
  }
  // Past the turned columns, the last is read again: without a branch, all loads are in flight at once.
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const int turned = std::min(column + i, 2 * p.pairs - 1);
    const float partner = head.at(partner_of(p, turned));
    const float value = pack[i] * turns.cosines[turned] + partner * turns.sines[turned];
    pack[i] = turned == column + i ? value : pack[i];
  }
}

__device__ float sum_of_squares(const Pack& pack) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sum += pack[i] * pack[i];
  return sum;
}

/// From the sums of the squares in each of a head's packs.
__device__ float norm_scale(const Paged& p, const float* squares) {
  float sum = 0;
  for (int i = 0; i < packs_in(p.head_size); ++i) sum += squares[i];
  return rsqrtf(sum / p.head_size + p.norm_epsilon);
}

/// The grid is (rows, blocks of a row). A block has whole heads, with a thread for each pack.
template <class T, class C>
__global__ void rotate_rows(Paged p) {
  __shared__ Turns turns;
  __shared__ std::array<float, rotation_threads> squares;
  await_earlier_kernels();
  const std::int32_t* starts = p.operands.starts;
  const int row = blockIdx.x;
  const int all_heads = p.heads + 2 * p.kv_heads;
  const int packs = packs_in(p.head_size);
  const int block_heads = blockDim.x / packs;
  const int own_head = threadIdx.x / packs;
  const int head = own_head < block_heads ? blockIdx.y * block_heads + own_head : all_heads;
  const int column = threadIdx.x % packs * pack_size;
  const int left = p.head_size - column;
  const bool aligned = p.head_size % pack_size == 0;
  const std::int64_t index = (std::int64_t{row} * p.heads + head) * p.head_size + column;
  T* to = static_cast<T*>(p.queries) + index;
  if (row >= starts[p.shape.samples]) {
    if (head < p.heads) store_output<T>(Pack{}, p.output, index, left, aligned);
    return;
  }
  NormedHead<T> from{static_cast<const T*>(p.operands.input) +
                     (std::int64_t{row} * all_heads + head) * p.head_size};
  Pack pack = head < all_heads ? load_pack(from.elements + column, left, aligned) : Pack{};
  const int sample = p.shape.longest == 1
                         ? row
                         : last_up_to_together(row, p.shape.samples, [=](int of) { return starts[of]; });
  const int position = p.operands.past[sample] + row - starts[sample];
  if (p.query_gain != nullptr) squares[threadIdx.x] = sum_of_squares(pack);
  find_turns(p, position, turns);
  __syncthreads();
  if (head >= all_heads) return;

  const bool is_value = head >= p.heads + p.kv_heads;
  if (p.query_gain != nullptr && !is_value) {
    from.gain = head < p.heads ? p.query_gain : p.key_gain;
    from.scale = norm_scale(p, &squares[own_head * packs]);
    pack = from.normed(pack, column, left, aligned);
  }
  if (!is_value && column < 2 * p.pairs) turn_pack(p, turns, from, column, pack);
  if (head >= p.heads) {
    const int page = p.operands.pages[sample * p.pages_per_sample + position / page_tokens];
    const CachedPack cached{page, (head - p.heads) % p.kv_heads, is_value, position % page_tokens, column};
    if constexpr (is_fp8<C>) return store_in_cache<T>(p, pack, cached);
    to = cached.address<T>(p);
  }
  store_pack(pack, to, left, aligned);
}

/// A softmax so far, in powers of 2.
struct RunningSoftmax {
  float highest = -INFINITY;
  float total = 0;  ///< of exp2(score - `highest`)

  /// Makes room for scores up to `score`, and returns the factor for what has been summed so far.
  __device__ float admit(float score) {
    const float fade = exp2f(fminf(highest - score, 0.0F));
    highest = fmaxf(highest, score);
    total *= fade;
    return fade;
  }
  __device__ float add(float score) {
    const float weight = exp2f(score - highest);
    total += weight;
    return weight;
  }
};

/// Two neighbouring lanes share a key, and both get its score.
template <class T, class C>
__device__ float plain_score(const Paged& p, const T* query, const C* keys) {
  const bool aligned = p.head_size % pack_size == 0;
  float sum = 0;
#pragma unroll 2
  for (int column = threadIdx.x % 2 * pack_size; column < p.head_size; column += 2 * pack_size) {
    const Pack from_query = load_pack(query + column, p.head_size - column, aligned);
    const Pack key =
        load_pack(keys + cached_place<C>(p, threadIdx.x / 2, column), p.head_size - column, aligned);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum += from_query[i] * key[i];
  }
  return lane_sum<2>(sum) * p.log2_scale;
}

/// A warp takes one query, and each lane sums one pack of the values.
template <class T, class C>
__global__ void plain_attention(Paged p, Phase phase) {
  static_assert(2 * page_tokens == warp_size && widest_paged_head == warp_size * pack_size);
  __shared__ std::array<float, page_tokens> scores;
  const Task task = own_task(p, phase, 1);
  if (task.empty()) return;
  const T* query = static_cast<const T*>(p.queries) + task.index(p, task.first_query);
  const int column = threadIdx.x * pack_size;
  const int left = p.head_size - column;
  const bool aligned = p.head_size % pack_size == 0;
  RunningSoftmax softmax;
  Pack sums{};
  for (int page = task.first_page; page < task.end_page; ++page) {
    const C* keys = task.keys<C>(p, page);
    const float score = plain_score(p, query, keys);
    if (threadIdx.x % 2 == 0) scores[threadIdx.x / 2] = score;
    __syncthreads();
    const int seen = std::min(task.position(p, task.first_query) + 1 - page * page_tokens, int{page_tokens});
#pragma unroll 2
    for (int token = 0; token < seen && left > 0; ++token) {
      const Pack value =
          load_pack(keys + page_tokens * p.head_size + cached_place<C>(p, token, column), left, aligned);
      const float fade = softmax.admit(scores[token]);
      const float weight = softmax.add(scores[token]);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) sums[i] = sums[i] * fade + weight * value[i];
    }
    __syncthreads();
  }
  if (left <= 0) return;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sums[i] *= share_of<C>(p, softmax.total);
  if (phase == Phase::prefill)
    return store_output<T>(sums, p.output, task.index(p, task.first_query) + column, left, aligned);
  const std::int64_t partial = task.partial(p, task.first_query);
  store_pack(sums, partial_outputs(p, partial) + column, left, aligned);
  if (column == 0) partial_mass(p, partial) = softmax.highest + log2f(softmax.total);
}

constexpr int merged_packs = 4;

/// The grid is (heads, samples). A warp takes `merged_packs` of the head, of eight splits at once.
template <class T>
__global__ void merge_partials(Paged p) {
  await_earlier_kernels();
  const int sample = blockIdx.y;
  const std::int64_t row = p.operands.starts[sample];
  const int splits = p.operands.past[sample] / page_tokens / p.split_pages + 1;
  if (p.operands.starts[sample + 1] != row + 1) return;
  const std::int64_t first = first_partial(p, sample, blockIdx.x);
  const int column = (threadIdx.y * merged_packs + threadIdx.x % merged_packs) * pack_size;
  const int left = p.head_size - column;
  const bool aligned = p.head_size % pack_size == 0;
  RunningSoftmax softmax;
  Pack sums{};
#pragma unroll 4
  for (int split = threadIdx.x / merged_packs; split < splits; split += warp_size / merged_packs) {
    const float mass = partial_mass(p, first + split);
    const Pack part = load_pack(partial_outputs(p, first + split) + column, left, aligned);
    const float fade = softmax.admit(mass);
    const float weight = softmax.add(mass);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sums[i] = sums[i] * fade + weight * part[i];
  }
  const auto over_splits = [](float value, const auto& combine) {
#pragma unroll
    for (int distance = merged_packs; distance < warp_size; distance *= 2)
      value = combine(value, __shfl_xor_sync(whole_warp, value, distance));
    return value;
  };
  const float fade = exp2f(softmax.highest - over_splits(softmax.highest, Larger{}));
  const float share = fade / over_splits(softmax.total * fade, std::plus{});
#pragma unroll
  for (float& sum : sums) sum = over_splits(sum * share, std::plus{});
  if (threadIdx.x < merged_packs && left > 0)
    store_output<T>(sums, p.output, (row * p.heads + blockIdx.x) * p.head_size + column, left, aligned);
}

}  // namespace

void rotate_and_cache(const Paged& paged, Stream& stream) {
  const int heads = paged.heads + 2 * paged.kv_heads;
  const int threads = threads_for(heads * packs_in(paged.head_size), rotation_threads);
  const Geometry geometry{dim3(paged.shape.rows, ceil_div(heads, threads / packs_in(paged.head_size))),
                          dim3(threads)};
  with_types(paged, [&]<class T, class C>(T, C) {
    launch("rotate_rows", rotate_rows<T, C>, geometry.started_early(), stream, paged);
  });
}

void attend_plainly(const Paged& paged, Phase phase, Stream& stream) {
  with_types(paged, [&]<class T, class C>(T, C) {
    launch("plain_attention", plain_attention<T, C>, task_geometry(paged, phase, 1, 1), stream, paged, phase);
  });
}

void merge_splits(const Paged& paged, Stream& stream) {
  const Geometry geometry{dim3(paged.heads, paged.shape.samples),
                          dim3(warp_size, ceil_div(packs_in(paged.head_size), merged_packs)), 0, true};
  with_type(paged.type,
            [&]<class T>(T) { launch("merge_partials", merge_partials<T>, geometry, stream, paged); });
}

}  // namespace hpinfer::kernels::cuda

// Paged attention on tensor cores. A warp takes 16 queries through the pages with a running softmax.
//
// Nothing passes through shared memory. A lane reads 8 adjacent columns of a panel, in row lane / 4, and
// takes their four pairs for parts of four 8 x 8 matrices. That shuffles the columns, but alike for queries
// and keys, and for values and outputs, so no product changes and every access has 16 bytes.
// Keys and values in fp8 are widened in registers, so queries and weights keep their 16 bits.
#include <cmath>

#include "kernels/cuda/paged_task.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int mma_queries = 16;
constexpr int mma_prefill_warps = 4;
constexpr int row_lanes = 4;
constexpr int half_rows = 8;

struct alignas(16) Pairs : std::array<std::uint32_t, 4> {};
/// 16 rows of a panel: the top half and the bottom half.
using Panel = std::array<Pairs, 2>;
/// 16 x 8, as `multiply_add` has it.
using Sums = std::array<float, 4>;
/// Of 16 queries, for the first and the last eight keys of a page.
using PageScores = std::array<Sums, 2>;
/// Of 16 queries, for the columns of one panel.
using PanelSums = std::array<Sums, 4>;

__device__ int lane_column() { return threadIdx.x % row_lanes * pack_size; }
__device__ int lane_query(const Task& task, int half) {
  return task.first_query + half * half_rows + threadIdx.x / row_lanes;
}

/// The panels of a task's pages, keys and values in turn, a slab of several at a time. One slab is always on
/// its way from memory, or in fp8 two, which are as many bytes.
template <class T, class C, int Panels>
class PageReader {
 public:
  /// The widest heads leave few registers.
  static constexpr int slab_panels = Panels <= 4 ? Panels : 2;
  static constexpr int slabs = Panels / slab_panels;
  using Slab = std::array<Panel, slab_panels>;

  __device__ explicit PageReader(const C* first_page) : following_(first_page) {
#pragma unroll
    for (int slab = 0; slab < lead; ++slab) ahead_[slab] = load(first_page, slab);
  }

  __device__ void begin_page(const C* following) {
    page_ = following_;
    following_ = following;
  }

  /// Takes the slabs of a page in order: those of the keys, and then those of the values.
  __device__ Slab take(int slab) {
    const Slab taken = widened(ahead_[slab % lead]);
    const int next = slab + lead;
    ahead_[slab % lead] = next < 2 * slabs ? load(page_, next) : load(following_, next - 2 * slabs);
    return taken;
  }

 private:
  static constexpr int lead = is_fp8<C> ? 2 : 1;
  static constexpr int slab_loads = slab_panels * sizeof(C);
  using StoredSlab = std::array<uint4, slab_loads>;

  __device__ static StoredSlab load(const C* page, int slab) {
    const auto* from = reinterpret_cast<const uint4*>(page) + slab * slab_loads * warp_size + threadIdx.x;
    StoredSlab loaded;
#pragma unroll
    for (int i = 0; i < slab_loads; ++i) loaded[i] = from[i * warp_size];
    return loaded;
  }

  __device__ static Slab widened(const StoredSlab& stored) {
    Slab slab;
#pragma unroll
    for (int i = 0; i < 2 * slab_panels; ++i) {
      uint4 bits = stored[i / lead];
      if constexpr (is_fp8<C>)
        bits = i % 2 == 0 ? widened_pack<T>(bits.x, bits.y) : widened_pack<T>(bits.z, bits.w);
      memcpy(&slab[i / 2][i % 2], &bits, sizeof(bits));
    }
    return slab;
  }

  const C* page_ = nullptr;
  const C* following_;
  std::array<StoredSlab, lead> ahead_;
};

template <class T>
__device__ void add_panel_scores(const Panel& queries, const Panel& keys, PageScores& scores) {
#pragma unroll
  for (int pair = 0; pair < 4; pair += 2)
#pragma unroll
    for (int half = 0; half < 2; ++half)
      multiply_add<type_of<T>>(
          {queries[0][pair], queries[1][pair], queries[0][pair + 1], queries[1][pair + 1]},
          {keys[half][pair], keys[half][pair + 1]}, scores[half]);
}

/// The running softmax of one of a lane's two queries.
struct LaneSoftmax {
  int position = 0;
  float highest = -INFINITY;
  float total = 0;  ///< over this lane's keys

  /// Turns the query's scores into weights, and returns the factor for what it has summed so far.
  __device__ float weigh(PageScores& scores, int half, int page, float scale) {
    const int last_seen = position - page * page_tokens - static_cast<int>(threadIdx.x % row_lanes * 2);
    float now = highest;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = i / 2 * half_rows + i % 2 <= last_seen ? score * scale : -INFINITY;
      now = fmaxf(now, score);
    }
    now = lane_reduce<row_lanes>(now, Larger{});
    const float fade = exp2f(highest - now);
    highest = now;
    total *= fade;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = exp2f(score - now);
      total += score;
    }
    return fade;
  }
};

template <class T>
__device__ void add_panel_values(const PageScores& weights, const std::array<float, 2>& fades,
                                 const Panel& values, PanelSums& sums) {
  const std::array rounded{pair_of<T>(weights[0][0], weights[0][1]), pair_of<T>(weights[0][2], weights[0][3]),
                           pair_of<T>(weights[1][0], weights[1][1]),
                           pair_of<T>(weights[1][2], weights[1][3])};
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[pair][i] *= fades[i / 2];
    multiply_add<type_of<T>>(rounded, {transposed(values[0][pair]), transposed(values[1][pair])}, sums[pair]);
  }
}

template <std::size_t Panels, class Store>
__device__ void store_query(const std::array<PanelSums, Panels>& sums, int half, float share,
                            const Store& store) {
#pragma unroll
  for (std::size_t panel = 0; panel < Panels; ++panel) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pack[i] = sums[panel][i / 2][2 * half + i % 2] * share;
    store(pack, panel * panel_columns + lane_column());
  }
}

template <class T, class C, int Panels>
class WarpAttention {
 public:
  /// A query past the task's end repeats its last.
  __device__ WarpAttention(const Paged& p, const Task& task) : reader_(task.keys<C>(p, task.first_page)) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = std::min(lane_query(task, half), task.end_query - 1);
      softmax_[half].position = task.position(p, query);
      const T* from = static_cast<const T*>(p.queries) + task.index(p, query) + lane_column();
#pragma unroll
      for (int panel = 0; panel < Panels; ++panel) {
        const uint4 bits = *reinterpret_cast<const uint4*>(from + panel * panel_columns);
        queries_[panel][half] = {{bits.x, bits.y, bits.z, bits.w}};
      }
    }
  }

  __device__ void add_page(int page, const C* following, float scale) {
    reader_.begin_page(following);
    PageScores scores{};
#pragma unroll
    for (int slab = 0; slab < Reader::slabs; ++slab) {
      const auto keys = reader_.take(slab);
#pragma unroll
      for (int i = 0; i < Reader::slab_panels; ++i)
        add_panel_scores<T>(queries_[slab * Reader::slab_panels + i], keys[i], scores);
    }
    std::array<float, 2> fades;
#pragma unroll
    for (int slab = 0; slab < Reader::slabs; ++slab) {
      const auto values = reader_.take(Reader::slabs + slab);
      if (slab == 0)
        fades = {softmax_[0].weigh(scores, 0, page, scale), softmax_[1].weigh(scores, 1, page, scale)};
#pragma unroll
      for (int i = 0; i < Reader::slab_panels; ++i)
        add_panel_values<T>(scores, fades, values[i], sums_[slab * Reader::slab_panels + i]);
    }
  }

  __device__ void store(const Paged& p, Phase phase, const Task& task) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = lane_sum<row_lanes>(softmax_[half].total);
      const int query = lane_query(task, half);
      if (query >= task.end_query) continue;
      if (phase == Phase::prefill) {
        store_query(sums_, half, share_of<C>(p, total), [&](const Pack& pack, int column) {
          store_output<T>(pack, p.output, task.index(p, query) + column);
        });
      } else {
        store_query(sums_, half, share_of<C>(p, total), [&](const Pack& pack, int column) {
          store_pack(pack, partial_outputs(p, task.partial(p, query)) + column, pack_size, true);
        });
        if (lane_column() == 0)
          partial_mass(p, task.partial(p, query)) = softmax_[half].highest + log2f(total);
      }
    }
  }

 private:
  using Reader = PageReader<T, C, Panels>;

  Reader reader_;
  std::array<Panel, Panels> queries_;
  std::array<LaneSoftmax, 2> softmax_;
  std::array<PanelSums, Panels> sums_{};
};

template <class T, class C, int Panels>
__global__ void __launch_bounds__(mma_prefill_warps* warp_size, 2) mma_attention(Paged p, Phase phase) {
  if constexpr (compiling_attention<T, C>) {
    const Task task = own_task(p, phase, mma_queries);
    if (task.empty()) return;
    WarpAttention<T, C, Panels> warp(p, task);
#pragma unroll 1
    for (int page = task.first_page; page < task.end_page; ++page)
      warp.add_page(page, task.keys<C>(p, std::min(page + 1, task.end_page - 1)), p.log2_scale);
    warp.store(p, phase, task);
  }
}

using MmaKernel = void (*)(Paged, Phase);

/// Null where there is none.
template <class T, class C>
MmaKernel mma_kernel(int head_size) {
  if (head_size == 32) return mma_attention<T, C, 1>;
  if (head_size == 64) return mma_attention<T, C, 2>;
  if (head_size == 128) return mma_attention<T, C, 4>;
  return head_size == 256 ? mma_attention<T, C, 8> : nullptr;
}

MmaKernel mma_kernel(const Paged& p) {
  MmaKernel kernel = nullptr;
  with_types(p, [&]<class T, class C>(T, C) {
    if constexpr (sizeof(T) == 2) kernel = mma_kernel<T, C>(p.head_size);
  });
  return kernel;
}

}  // namespace

bool suits_tensor_cores(const Paged& paged) {
  const MmaKernel kernel = mma_kernel(paged);
  return kernel != nullptr && has_mma(paged.type, architecture_of(kernel));
}

void attend_on_tensor_cores(const Paged& paged, Phase phase, Stream& stream) {
  launch("mma_attention", mma_kernel(paged), task_geometry(paged, phase, mma_queries, mma_prefill_warps),
         stream, paged, phase);
}

}  // namespace hpinfer::kernels::cuda

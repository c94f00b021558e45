// From rows to positions, by a counting sort, and back again.
#include "kernels/cuda/dispatch_row.cuh"
#include "kernels/cuda/grouped_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int sorting_threads = 256;

struct Sorting {
  ExpertsProblem p;
  ExpertShare share;
  const std::byte* rows;
  ExpertsScratch scratch;
  ExpertTally* tally;

  [[nodiscard]] __device__ const DispatchTrailer* trailer(int row) const {
    return reinterpret_cast<const DispatchTrailer*>(rows + row * p.dispatch_bytes() +
                                                    p.width * size_of(p.type));
  }
};

/// Calls `serve` with the expert's place here, the weight and a running number, for each of a row's picks
/// that counts. Returns how many do.
template <class Serve>
__device__ int serve_picks(const Sorting& s, int row, const Serve& serve) {
  constexpr int at_once = 8;
  const Pick* picks = s.trailer(row)->picks.data();
  int served = 0;
  for (int first = 0; first < s.p.top_k; first += at_once) {
    // Past the end, the last pick is read again: without a branch, all loads are in flight at once.
    std::array<Pick, at_once> some;
#pragma unroll
    for (int i = 0; i < at_once; ++i) some[i] = picks[std::min(first + i, s.p.top_k - 1)];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const std::int64_t slot = std::int64_t{some[i].expert} - s.share.first_expert;
      if (first + i < s.p.top_k && slot >= 0 && slot < s.p.experts && served < s.p.experts)
        serve(static_cast<int>(slot), some[i].weight, served++);
    }
  }
  return served;
}

using ByExpert = std::array<int, most_experts + 1>;

/// Of the block's own rows. The whole block calls it.
__device__ void count_own_picks(const Sorting& s, ByExpert& counts) {
  for (int expert = threadIdx.x; expert < s.p.experts; expert += blockDim.x) counts[expert] = 0;
  __syncthreads();
  for (int row = grid_thread(); row < s.p.rows; row += grid_threads())
    serve_picks(s, row, [&](int slot, float, int) { atomicAdd(&counts[slot], 1); });
  __syncthreads();
}

__global__ void __launch_bounds__(sorting_threads) count_picks(const __grid_constant__ Sorting s) {
  __shared__ ByExpert counts;
  await_earlier_kernels();
  count_own_picks(s, counts);
  for (int expert = threadIdx.x; expert < s.p.experts; expert += blockDim.x)
    s.scratch.block_counts[blockIdx.x * s.p.experts + expert] = counts[expert];
}

/// Each expert's picks in all blocks, and in those before this one. A lone block needs no `count_picks`.
__device__ void find_counts(const Sorting& s, ByExpert& totals, ByExpert& earlier) {
  for (int expert = threadIdx.x; expert < s.p.experts; expert += blockDim.x) earlier[expert] = 0;
  if (gridDim.x == 1) {
    count_own_picks(s, totals);
    return;
  }
  for (int expert = threadIdx.x; expert < s.p.experts; expert += blockDim.x) {
    int total = 0;
#pragma unroll 8
    for (unsigned block = 0; block < gridDim.x; ++block) {
      if (block == blockIdx.x) earlier[expert] = total;
      total += s.scratch.block_counts[block * s.p.experts + expert];
    }
    totals[expert] = total;
  }
  __syncthreads();
}

// The running sums over the experts: of the tiles in each list, of the picks, and of the experts with any.
constexpr int pick_sums = tile_lists;
constexpr int busy_sums = tile_lists + 1;
constexpr int running_sums = tile_lists + 2;

/// A whole warp writes the sums before each expert, and after the last.
__device__ void find_running_sums(int which, const ByExpert& totals, int experts, ByExpert& sums) {
  const auto term = [&](int expert) {
    if (which == pick_sums) return totals[expert];
    return which == busy_sums ? std::min(totals[expert], 1) : ceil_div(totals[expert], tile_height(which));
  };
  const int lane = threadIdx.x % warp_size;
  const int first = lane * ceil_div(experts, warp_size);
  const int end = std::min(first + ceil_div(experts, warp_size), experts);
  int all = 0;
  for (int expert = first; expert < end; ++expert) all += term(expert);
  int before = 0;
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int others = __shfl_xor_sync(whole_warp, all, distance);
    if (lane / distance % 2 == 1) before += others;
    all += others;
  }
  for (int expert = first; expert < end; ++expert) {
    sums[expert] = before;
    before += term(expert);
  }
  if (lane == 0) sums[experts] = all;
}

using RunningSums = std::array<ByExpert, running_sums>;

/// The blocks share each expert's tiles.
__device__ void list_tiles(const Sorting& s, const RunningSums& sums) {
  const ByExpert& starts = sums[pick_sums];
#pragma unroll
  for (int list = 0; list < tile_lists; ++list) {
    for (int expert = threadIdx.x; expert < s.p.experts; expert += blockDim.x) {
      for (int tile = sums[list][expert] + blockIdx.x; tile < sums[list][expert + 1]; tile += gridDim.x) {
        const int first = starts[expert] + (tile - sums[list][expert]) * tile_height(list);
        s.scratch.lists[list].tiles[tile] = {expert, first,
                                             std::min(starts[expert + 1] - first, tile_height(list))};
      }
    }
    if (grid_thread() == 0) *s.scratch.lists[list].count = sums[list][s.p.experts];
  }
}

/// `taken` counts each expert's positions that are given away. Returns this thread's visitors.
__device__ unsigned place_own_picks(const Sorting& s, const ByExpert& starts, ByExpert& taken) {
  unsigned visitors = 0;
  for (int row = grid_thread(); row < s.p.rows; row += grid_threads()) {
    ServedPick* served = s.scratch.served + std::int64_t{row} * s.p.picks_per_row();
    const float scale = s.trailer(row)->scale;
    const int count = serve_picks(s, row, [&](int slot, float weight, int number) {
      const int position = starts[slot] + atomicAdd(&taken[slot], 1);
      served[number] = {position, weight};
      s.scratch.source_rows[position] = row;
      s.scratch.row_scales[position] = scale;
    });
    for (int number = count; number < s.p.picks_per_row(); ++number) served[number] = {-1, 0};
    const int own = row - s.share.first_own_row;
    if (count > 0 && (own < 0 || own >= s.share.own_rows)) ++visitors;
  }
  return visitors;
}

/// It has the grid of `count_picks`.
__global__ void __launch_bounds__(sorting_threads) place_picks(const __grid_constant__ Sorting s) {
  static_assert(running_sums * warp_size <= sorting_threads);
  __shared__ ByExpert totals;
  __shared__ ByExpert taken;
  __shared__ RunningSums sums;
  await_earlier_kernels();
  find_counts(s, totals, taken);
  if (const int warp = threadIdx.x / warp_size; warp < running_sums)
    find_running_sums(warp, totals, s.p.experts, sums[warp]);
  __syncthreads();
  const unsigned visitors = lane_sum(place_own_picks(s, sums[pick_sums], taken));
  if (threadIdx.x % warp_size == 0 && visitors > 0) atomicAdd(&s.tally->visitors, visitors);
  list_tiles(s, sums);
  if (blockIdx.x != 0) return;
  for (int expert = threadIdx.x; expert <= s.p.experts; expert += blockDim.x)
    s.scratch.starts[expert] = sums[pick_sums][expert];
  if (threadIdx.x != 0) return;
  atomicAdd(&s.tally->picks, static_cast<unsigned>(sums[pick_sums][s.p.experts]));
  atomicAdd(&s.tally->experts, static_cast<unsigned>(sums[busy_sums][s.p.experts]));
}

struct Combining {
  ExpertsProblem p;
  const std::byte* rows;
  const ServedPick* served;
  const int* starts;
  const std::uint32_t* marks;
  const void* results;
  void* output;
};

/// One pack of a return row. The picks are added in their order in the row.
template <class T>
__device__ Pack weighted_sum(const Combining& c, const ServedPick* served, int column) {
  constexpr int at_once = 4;
  Pack sum{};
  for (int first = 0; first < c.p.picks_per_row() && served[first].position >= 0; first += at_once) {
    std::array<ServedPick, at_once> picks;
    std::array<StoredPack<T>, at_once> results{};
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      picks[i] = first + i < c.p.picks_per_row() ? served[first + i] : ServedPick{-1, 0};
      if (picks[i].position >= 0)
        results[i] = *reinterpret_cast<const StoredPack<T>*>(
            static_cast<const T*>(c.results) + std::int64_t{picks[i].position} * c.p.width + column);
    }
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const Pack result = unpack<T>(results[i]);
#pragma unroll
      for (int j = 0; j < pack_size; ++j) sum[j] += picks[i].weight * result[j];
    }
  }
  return sum;
}

/// A pick's mark is that of the expert in whose positions its result lies. The whole block calls it, and its
/// first warp gets the sum.
__device__ Digest receipts_of_row(const Combining& c, const ServedPick* served) {
  if (served[0].position < 0) return 0;
  const int position =
      static_cast<int>(threadIdx.x) < c.p.picks_per_row() ? served[threadIdx.x].position : -1;
  const std::uint32_t mark = position < 0 ? 0 : c.marks[expert_at(position, c.starts, c.p.experts)];
  const auto* arrived = reinterpret_cast<const uint4*>(c.rows + blockIdx.x * c.p.dispatch_bytes());
  const int chunks = c.p.dispatch_bytes() / sizeof(uint4);
  Digest sum = 0;
  for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x)
    sum += checksum_of_chunk(arrived[chunk], chunk);
  sum = row_sum(sum);
  return lane_sum(Digest{position < 0 ? 0 : receipt_of(sum, mark)});
}

/// A block for each row.
template <class T>
__global__ void __launch_bounds__(routed_row_threads) combine_rows(const __grid_constant__ Combining c) {
  await_earlier_kernels();
  const std::int64_t row = blockIdx.x;
  const ServedPick* served = c.served + row * c.p.picks_per_row();
  T* to = static_cast<T*>(c.output) + row * (c.p.width + receipt_columns);
  for (int column = threadIdx.x * pack_size; column < c.p.width; column += blockDim.x * pack_size)
    store_pack(weighted_sum<T>(c, served, column), to + column, pack_size, true);
  const Digest receipts = receipts_of_row(c, served);
  if (threadIdx.x == 0) store_pack(spelled(receipts), to + c.p.width, pack_size, true);
}

}  // namespace

void sort_picks(const ExpertsProblem& problem, const ExpertShare& share, const Operands& operands,
                Stream& stream) {
  const Sorting sorting{problem, share, static_cast<const std::byte*>(operands.input),
                        ExpertsScratch(problem, operands.scratch), operands.tally};
  const int blocks = std::min(ceil_div(problem.rows, sorting_threads), most_sorting_blocks);
  const Geometry geometry = Geometry{dim3(blocks), dim3(sorting_threads)}.started_early();
  if (blocks > 1) launch("count_picks", count_picks, geometry, stream, sorting);
  launch("place_picks", place_picks, geometry, stream, sorting);
}

void combine_results(const ExpertsProblem& problem, const std::uint32_t* marks, const Operands& operands,
                     Stream& stream) {
  const ExpertsScratch scratch(problem, operands.scratch);
  const Combining combining{problem,        static_cast<const std::byte*>(operands.input),
                            scratch.served, scratch.starts,
                            marks,          scratch.results,
                            operands.output};
  const Geometry geometry{dim3(problem.rows), dim3(threads_for(packs_in(problem.width), routed_row_threads))};
  with_type(problem.wide, [&]<class T>(T) {
    launch("combine_rows", combine_rows<T>, geometry.started_early(), stream, combining);
  });
}

}  // namespace hpinfer::kernels::cuda

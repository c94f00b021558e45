// Attention on packed rows in fp8, with both products on fp8 tensor cores. A block takes some queries of one
// sample and head through the keys, 64 at a time, as in flash.cu.
//
// Tensor cores want the second factor's rows to run along the sum, and transpose no 8-bit matrices. So the
// block transposes the values in shared memory. In doing so it shuffles the keys to the order in which a lane
// holds their weights, which then never leave their registers.
#include "kernels/cuda/flash_task.cuh"
#include "kernels/cuda/tile_sums.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// Weights are up to 256, so that fp8 keeps those down to 2 to the power of -17 of the highest.
constexpr int fp8_weight_lift = 8;

using Fp8Task = FlashTask<Fp8, fp8_flash_head, false>;
/// 16 rows of 64 bytes, as two first factors of `multiply_add`.
using Fp8Rows = std::array<std::array<std::uint32_t, 4>, 2>;
/// 16 rows of 64 sums.
using Fp8Products = std::array<std::array<float, 4>, 8>;

/// 64 rows of 64 bytes in shared memory: the left or the right half of a tile of `swizzled` rows.
struct HalfTile {
  static constexpr int tile_bytes = 64 * 128;

  Shared tile;
  int half;

  [[nodiscard]] __device__ Shared at(int row, int chunk) const {
    return tile + swizzled(row, 4 * half + chunk);
  }
};

/// sums += a * transpose(b). With `Warpgroups` the whole block calls it.
template <bool Warpgroups>
__device__ void add_fp8_products(Fp8Rows& a, const HalfTile& b, Fp8Products& sums) {
  if constexpr (Warpgroups) {
    pin_each(a);
    pin_each(sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < 2; ++step)
      warpgroup_multiply_add<DataType::fp8>(a[step], b.at(0, 2 * step), sums);
    end_products();
    await_products();
    pin_each(sums);
  } else {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int tile = 0; tile < 8; ++tile) {
      const auto words = load_matrices(b.at(lane % 8, lane / 8) + 8 * tile * 128);
      multiply_add<DataType::fp8>(a[0], {words[0], words[1]}, sums[tile]);
      multiply_add<DataType::fp8>(a[1], {words[2], words[3]}, sums[tile]);
    }
  }
}

/// The keys and values in shared memory. Each stage is a tile whose rows are a key and its value. The two
/// halves of a last tile take the transposed values in turn. A warp copies and transposes 16 rows of a stage.
class Fp8KeyRing {
 public:
  static constexpr int stages = 3;
  static constexpr int shared_bytes = (stages + 1) * HalfTile::tile_bytes;

  /// The first keys are on their way from now on.
  __device__ explicit Fp8KeyRing(const Fp8Task& task) : task_(task) {
#pragma unroll
    for (int turn = 0; turn < stages - 1; ++turn) load(turn);
  }

  /// Makes the `turn`-th 64 keys ready, once all warps have finished those before. The whole block calls it.
  template <bool Warpgroups>
  __device__ void advance(int turn) const {
    await_copies<stages - 2>();
    __syncwarp();
    transpose_values(turn);
    if constexpr (Warpgroups) publish_copies();
    __syncthreads();
    load(turn + stages - 1);
  }

  __device__ static HalfTile keys(int turn) { return {tile(turn % stages), 0}; }
  /// Rows 16 i to 16 i + 7 are the even ones of the columns from 16 i on, and the next eight are the odd
  /// ones.
  __device__ static HalfTile transposed_values(int turn) { return {tile(stages), turn % 2}; }

 private:
  __device__ static Shared tile(int index) { return dynamic_shared() + index * HalfTile::tile_bytes; }

  __device__ void load(int turn) const {
    if (turn * flash_keys < task_.rows) {
      const int chunk = lane_ % 8;
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const int row = 16 * warp_ + 4 * part + lane_ / 8;
        const int key = turn * flash_keys + row;
        begin_copy(keys(turn).at(row, chunk),
                   task_.packed(std::min(key, task_.rows - 1), 1 + chunk / 4) + chunk % 4 * 16,
                   key < task_.rows);
      }
    }
    group_copies();
  }

  /// Transposed as 16-bit pairs, a word has two columns of the keys 2 q and 2 q + 1, for lane q of a quad.
  /// Those two and the two that lie 8 further are the keys of the lane's word of weights.
  __device__ void transpose_values(int turn) const {
    const HalfTile values{keys(turn).tile, 1};
#pragma unroll
    for (int first_chunk = 0; first_chunk < 4; first_chunk += 2) {
      const auto words = load_matrices<true>(values.at(16 * warp_ + lane_ % 16, first_chunk + lane_ / 16));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Shared to =
            transposed_values(turn).at(lane_ / 4, warp_) + (2 * first_chunk + i) * 8 * 128 + lane_ % 4 * 4;
        in_shared<std::uint32_t>(to) =
            __byte_perm(words[i / 2 * 2], words[i / 2 * 2 + 1], i % 2 == 0 ? 0x6420 : 0x7531);
      }
    }
  }

  const Fp8Task& task_;
  int warp_ = threadIdx.x / warp_size;
  int lane_ = threadIdx.x % warp_size;
};

/// A warp's 16 queries among 64. A query past the task's end repeats its last.
class Fp8Strip : FlashSums<fp8_flash_head, 1, fp8_weight_lift> {
 public:
  __device__ Fp8Strip(const Fp8Task& task, int strip)
      : first_query_(task.first_query + flash_queries(strip) + threadIdx.x / warp_size * 16) {
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const int query = std::min(first_query_ + own_query(own), task.end_query - 1);
      const auto* words = reinterpret_cast<const std::uint32_t*>(task.query_at(query, 0)) + threadIdx.x % 4;
#pragma unroll
      for (int chunk = 0; chunk < 4; ++chunk) queries_[chunk / 2][chunk % 2 * 2 + own] = words[4 * chunk];
    }
  }

  template <bool Warpgroups>
  __device__ void add_keys(const Fp8Task& task, int turn) {
    Scores scores{};
    add_fp8_products<Warpgroups>(queries_, Fp8KeyRing::keys(turn), scores[0]);
    if (const int seen = task.rows - turn * flash_keys; seen < flash_keys) {
      hide(scores, 0, seen);
      hide(scores, 1, seen);
    }
    weigh(scores, task.f.log2_scale);
    Fp8Rows weights;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Four& low = scores[0][i / 2 * 2];
      const Four& high = scores[0][i / 2 * 2 + 1];
      const int first = i % 2 * 2;
      weights[i / 4][i % 4] =
          word_of(DataType::fp8, {low[first], low[first + 1], high[first], high[first + 1]});
    }
    add_fp8_products<Warpgroups>(weights, Fp8KeyRing::transposed_values(turn), sums_[0]);
  }

  /// The whole warp calls it.
  __device__ void store(const Fp8Task& task) {
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float factor = share(own, task.f.value_scale * task.f.output.factor);
      std::array<std::uint32_t, 4> words;
#pragma unroll
      for (int chunk = 0; chunk < 4; ++chunk) {
        const auto element = [&](int column) { return sum(own, 4 * chunk + column) * factor; };
        // Two even columns, and then two odd ones.
        words[chunk] = word_of(DataType::fp8, {element(0), element(2), element(1), element(3)});
      }
      transpose_in_quad(words);
      const int query = first_query_ + own_query(own);
      if (query >= task.end_query) continue;
      auto* row =
          reinterpret_cast<uint4*>(static_cast<Fp8*>(task.f.output.narrow) + task.output_index(query));
      row[threadIdx.x % 4] = {words[0], words[1], words[2], words[3]};
    }
  }

 private:
  int first_query_;
  Fp8Rows queries_;
};

template <bool Warpgroups, int... Strip>
__device__ void attend_fp8_block(const Fp8Task& task) {
  const Fp8KeyRing ring(task);
  std::array strips{Fp8Strip(task, Strip)...};
#pragma unroll 1
  for (int turn = 0; turn * flash_keys < task.rows; ++turn) {
    ring.advance<Warpgroups>(turn);
    (strips[Strip].template add_keys<Warpgroups>(task, turn), ...);
  }
  (strips[Strip].store(task), ...);
}

/// Warps that multiply by themselves hold the second factor in registers too, so fewer blocks fit.
template <bool Warpgroups, int Strips>
__global__ void __launch_bounds__(flash_threads, (Warpgroups ? 5 : 4) - Strips)
    fp8_flash_attention(const __grid_constant__ Flash f) {
  if constexpr (Warpgroups ? compiling_warpgroups : compiling_mma(DataType::fp8)) {
    await_earlier_kernels();
    zero_unused_rows<__half, fp8_flash_head>(f);
    const Fp8Task task(f, flash_queries(Strips));
    const int queries = task.end_query - task.first_query;
    if (Strips > 1 && queries > flash_queries(1))
      attend_fp8_block<Warpgroups, 0, 1>(task);
    else if (queries > 0)
      attend_fp8_block<Warpgroups, 0>(task);
  }
}

template <bool Warpgroups>
void launch_fp8_flash(const Flash& flash, Stream& stream) {
  const auto kernel =
      flash.strips == 1 ? fp8_flash_attention<Warpgroups, 1> : fp8_flash_attention<Warpgroups, 2>;
  launch_flash("fp8_flash_attention", kernel, Fp8KeyRing::shared_bytes, flash, stream);
}

}  // namespace

void attend_fp8_by_warps(const Flash& flash, Stream& stream) { launch_fp8_flash<false>(flash, stream); }
void attend_fp8_by_warpgroups(const Flash& flash, Stream& stream) { launch_fp8_flash<true>(flash, stream); }

}  // namespace hpinfer::kernels::cuda

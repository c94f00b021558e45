#include "kernels/cuda/attention_kernels.hpp"

#include <cmath>
#include <numbers>

#include "kernels/cuda/bytes.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// An unused sample gets length 0 and the offset at which the used rows end.
template <class T>
__global__ void index_and_clear(const std::int32_t* starts, int samples, int rows, int width,
                                RaggedIndex index, T* output) {
  for (std::int64_t i = grid_thread(); i <= samples; i += grid_threads()) {
    index.output_offsets[i] = std::int64_t{starts[i]} * width;
    index.input_offsets[i] = 3 * std::int64_t{starts[i]} * width;
    if (i < samples) index.lengths[i] = starts[i + 1] - starts[i];
  }
  const std::int64_t end = std::int64_t{rows} * width;
  const std::int64_t unused = std::int64_t{starts[samples]} * width;
  for (std::int64_t i = unused + grid_thread() * pack_size; i < end; i += grid_threads() * pack_size)
    store_pack(Pack{}, output + i, end - i, width % pack_size == 0);
}

// A block takes 64 queries of one head through the keys, 32 at a time, and keeps a running softmax.
// It writes 64 columns of the head's output, so a wider head takes several blocks.
constexpr int tile_queries = 64;
constexpr int tile_keys = 32;
constexpr int tile_columns = 64;

// Its threads are 16 groups of 8 lanes. A group shares 4 queries; a lane has 4 keys and 8 output columns.
constexpr int lanes = 8;
constexpr int groups = 16;
constexpr int tile_threads = groups * lanes;
constexpr int own_queries = tile_queries / groups;
constexpr int own_keys = tile_keys / lanes;
constexpr int own_quads = tile_columns / 4 / lanes;

struct alignas(16) Quad : std::array<float, 4> {};

/// The extra quad puts the same column of neighbouring rows into different banks.
template <int Rows, int Columns>
using Tile = std::array<std::array<Quad, Columns / 4 + 1>, Rows>;

struct Tiles {
  Tile<tile_queries, tile_columns> queries;
  Tile<tile_keys, tile_columns> keys;
  Tile<tile_keys, tile_columns> values;
  Tile<tile_queries, tile_keys> weights;
};

using Scores = std::array<std::array<float, own_keys>, own_queries>;

/// One query's softmax so far: `sums` and `total` are weighted by exp2(score - `highest`).
struct Running {
  float highest = -INFINITY;
  float total = 0;  ///< over this lane's keys
  std::array<Quad, own_quads> sums{};
};
using RunningQueries = std::array<Running, own_queries>;

__device__ int query_of(int own) { return threadIdx.x / lanes + own * groups; }
/// For keys and for quads of columns.
__device__ int dealt_to_lane(int own) { return threadIdx.x % lanes + own * lanes; }

/// Rows and columns beyond those that are left read as zeros.
template <class T, class AnyTile>
__device__ void load_tile(AnyTile& tile, const T* from, int row_stride, int rows_left, int columns_left,
                          bool aligned) {
  constexpr int packs = tile_columns / pack_size;
  const int column = threadIdx.x % packs * pack_size;
#pragma unroll
  for (int first = 0; first < static_cast<int>(std::tuple_size_v<AnyTile>); first += tile_threads / packs) {
    const int row = first + threadIdx.x / packs;
    const Pack pack = row < rows_left
                          ? load_pack(from + row * row_stride + column, columns_left - column, aligned)
                          : Pack{};
    tile[row][column / 4] = {{pack[0], pack[1], pack[2], pack[3]}};
    tile[row][column / 4 + 1] = {{pack[4], pack[5], pack[6], pack[7]}};
  }
}

__device__ void add_scores(const Tiles& tiles, Scores& scores) {
#pragma unroll 4
  for (int quad = 0; quad < tile_columns / 4; ++quad) {
    std::array<Quad, own_keys> keys;
#pragma unroll
    for (int k = 0; k < own_keys; ++k) keys[k] = tiles.keys[dealt_to_lane(k)][quad];
#pragma unroll
    for (int q = 0; q < own_queries; ++q) {
      const Quad query = tiles.queries[query_of(q)][quad];
#pragma unroll
      for (int k = 0; k < own_keys; ++k)
#pragma unroll
        for (int i = 0; i < 4; ++i) scores[q][k] += query[i] * keys[k][i];
    }
  }
}

/// Turns one query's scores into weights, and rescales what it has summed so far to match.
/// The tile's first key always exists, so `highest` becomes finite.
__device__ void weigh(std::array<float, own_keys> scores, float scale, int keys_left, Running& running,
                      std::array<Quad, tile_keys / 4 + 1>& weights) {
  float highest = running.highest;
#pragma unroll
  for (int k = 0; k < own_keys; ++k) {
    scores[k] = dealt_to_lane(k) < keys_left ? scores[k] * scale : -INFINITY;
    highest = fmaxf(highest, scores[k]);
  }
  highest = lane_reduce<lanes>(highest, Larger{});
  const float fade = exp2f(running.highest - highest);
  running.highest = highest;
  running.total *= fade;
#pragma unroll
  for (int i = 0; i < own_quads * 4; ++i) running.sums[i / 4][i % 4] *= fade;
#pragma unroll
  for (int k = 0; k < own_keys; ++k) {
    const float weight = exp2f(scores[k] - highest);
    running.total += weight;
    weights[dealt_to_lane(k) / 4][dealt_to_lane(k) % 4] = weight;
  }
}

__device__ void add_values(const Tiles& tiles, RunningQueries& running) {
#pragma unroll 2
  for (int quad = 0; quad < tile_keys / 4; ++quad) {
    std::array<Quad, own_queries> weights;
#pragma unroll
    for (int q = 0; q < own_queries; ++q) weights[q] = tiles.weights[query_of(q)][quad];
#pragma unroll
    for (int k = 0; k < 4; ++k)
#pragma unroll
      for (int c = 0; c < own_quads; ++c) {
        const Quad value = tiles.values[quad * 4 + k][dealt_to_lane(c)];
#pragma unroll
        for (int q = 0; q < own_queries; ++q)
#pragma unroll
          for (int i = 0; i < 4; ++i) running[q].sums[c][i] += weights[q][k] * value[i];
      }
  }
}

template <class T>
__device__ void store_results(const RunningQueries& running, T* to, int row_stride, int rows_left,
                              int columns_left) {
#pragma unroll
  for (int q = 0; q < own_queries; ++q) {
    const float share = 1.0F / lane_sum<lanes>(running[q].total);
#pragma unroll
    for (int i = 0; i < own_quads * 4; ++i) {
      const int column = dealt_to_lane(i / 4) * 4 + i % 4;
      if (query_of(q) < rows_left && column < columns_left)
        to[query_of(q) * row_stride + column] = static_cast<T>(running[q].sums[i / 4][i % 4] * share);
    }
  }
}

/// The grid is (samples x tiles of queries, heads, tiles of columns). Asking for only three blocks on a
/// multiprocessor leaves enough registers not to spill.
template <class T>
__global__ void __launch_bounds__(tile_threads, 3)
    tiled_attention(AttentionProblem p, const std::int32_t* starts, const T* __restrict__ input,
                    T* __restrict__ output) {
  __shared__ Tiles tiles;
  const int query_tiles = ceil_div(p.longest, tile_queries);
  const int sample = blockIdx.x / query_tiles;
  const int first_query = blockIdx.x % query_tiles * tile_queries;
  const int first_column = blockIdx.z * tile_columns;
  const std::int64_t start = starts[sample];
  const int length = starts[sample + 1] - starts[sample];
  if (first_query >= length) return;

  const auto load = [&](auto& tile, int part, int row, int column) {
    const T* from = input + ((start + row) * 3 + part) * p.width() + blockIdx.y * p.head_size + column;
    load_tile(tile, from, 3 * p.width(), length - row, p.head_size - column, p.head_size % pack_size == 0);
  };
  RunningQueries running;
  for (int first_key = 0; first_key < length; first_key += tile_keys) {
    Scores scores{};
    for (int column = 0; column < p.head_size; column += tile_columns) {
      __syncthreads();
      if (first_key == 0 || p.head_size > tile_columns) load(tiles.queries, 0, first_query, column);
      load(tiles.keys, 1, first_key, column);
      if (column == 0) load(tiles.values, 2, first_key, first_column);
      __syncthreads();
      add_scores(tiles, scores);
    }
#pragma unroll
    for (int q = 0; q < own_queries; ++q)
      weigh(scores[q], p.scale * std::numbers::log2e_v<float>, length - first_key, running[q],
            tiles.weights[query_of(q)]);
    __syncthreads();
    add_values(tiles, running);
  }
  store_results(running, output + (start + first_query) * p.width() + blockIdx.y * p.head_size + first_column,
                p.width(), length - first_query, p.head_size - first_column);
}

}  // namespace

void index_sequences(const AttentionProblem& problem, const Arguments& arguments, Stream& stream) {
  const Operands& operands = arguments.operands;
  const int rows = arguments.shape.rows;
  // Few rows are unused, so a thread for each row of the bucket is plenty.
  const Geometry geometry = striding(std::max(rows, 16 * problem.width()));
  const auto launch_for = [&]<class T>(T) {
    launch("index_and_clear", index_and_clear<T>, geometry, stream, operands.starts, problem.samples, rows,
           problem.width(), RaggedIndex::in(operands.scratch, problem.samples),
           static_cast<T*>(operands.output));
  };
  if (is_8_bit(problem.type))
    launch_for(Fp8{});
  else
    with_type(problem.type, launch_for);
}

void attend_in_tiles(const AttentionProblem& problem, const Arguments& arguments, Stream& stream) {
  const Operands& operands = arguments.operands;
  const Geometry geometry{dim3(problem.samples * ceil_div(problem.longest, tile_queries), problem.heads,
                               ceil_div(problem.head_size, tile_columns)),
                          dim3(tile_threads)};
  with_type(problem.type, [&]<class T>(T) {
    launch("tiled_attention", tiled_attention<T>, geometry, stream, problem, operands.starts,
           static_cast<const T*>(operands.input), static_cast<T*>(operands.output));
  });
}

}  // namespace hpinfer::kernels::cuda

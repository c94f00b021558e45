// The panel is read as one stream or several, a chunk at a time. A chunk stays in L1 for all the tiles of
// rows, which take turns at prefetching the next one, so that memory is busy all the while.
#include "kernels/cpu/panel_product.hpp"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace hpinfer::kernels::cpu {
namespace {

using Index = std::int64_t;

constexpr Index vector_lanes = 16;
constexpr Index tile_rows = 4;

/// The pointers are at the chunk's place in the first stream.
struct Chunk {
  const std::uint32_t* weights;
  const std::uint32_t* next;
  Index depth;
  Index stream_depth;
  Index tiles;
};

/// VNNI takes one factor as unsigned. Flipping the weights' top bits adds this to each of them.
constexpr std::int32_t int8_shift = 128;

/// In int8 the sums are integers, in the same bits.
template <DataType Type>
[[gnu::target("avx512f,avx512bf16,avx512vnni")]] __m512i add_dots(__m512i sums, __m512i input,
                                                                  __m512i weights) {
  if constexpr (Type == DataType::int8) {
    return _mm512_dpbusd_epi32(sums, _mm512_xor_si512(weights, _mm512_set1_epi8(-int8_shift)), input);
  } else {
    return _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sums), reinterpret_cast<__m512bh>(input),
                                                reinterpret_cast<__m512bh>(weights)));
  }
}

template <DataType Type, Index Columns, Index Streams, Index Rows>
[[gnu::target("avx512f,avx512bf16,avx512vnni")]] void add_tile(const std::uint32_t* input, const Chunk& chunk,
                                                               Index tile, PanelRow* out) {
  constexpr Index vectors = Columns / vector_lanes;
  // The CPUs that suit one stream read it faster if it goes into L1. Several streams go into L2.
  constexpr int locality = Streams == 1 ? 3 : 2;
  __m512i sums[Rows * vectors];  // NOLINT(modernize-avoid-c-arrays): std::array drops the type's attributes
#pragma GCC unroll 16
  for (Index i = 0; i < Rows * vectors; ++i)
    sums[i] = _mm512_loadu_si512(&out[i / vectors][i % vectors * vector_lanes]);
  Index turn = tile;
  for (Index step = 0; step < chunk.depth; ++step) {
    const bool prefetches = step == turn;
    if (prefetches) turn += chunk.tiles;
    for (Index k = step; k < Streams * chunk.stream_depth; k += chunk.stream_depth) {
      if (prefetches)
        for (Index vector = 0; vector < vectors; ++vector)
          __builtin_prefetch(chunk.next + k * Columns + vector * vector_lanes, 0, locality);
#pragma GCC unroll 16
      for (Index i = 0; i < Rows * vectors; ++i) {
        std::int32_t word = 0;
        std::memcpy(&word, input + i / vectors * Streams * chunk.stream_depth + k, sizeof word);
        sums[i] = add_dots<Type>(sums[i], _mm512_set1_epi32(word),
                                 _mm512_load_si512(chunk.weights + k * Columns + i % vectors * vector_lanes));
      }
    }
  }
#pragma GCC unroll 16
  for (Index i = 0; i < Rows * vectors; ++i)
    _mm512_storeu_si512(&out[i / vectors][i % vectors * vector_lanes], sums[i]);
}

/// Takes away what the shift has added, and turns the integers into floats.
[[gnu::target("avx512f,avx512vnni")]] void unshift(const std::uint32_t* input, Index depth, PanelRow& sums) {
  __m512i shifts = _mm512_setzero_si512();
  for (Index k = 0; k < depth; k += vector_lanes)
    shifts = _mm512_dpbusd_epi32(shifts, _mm512_set1_epi8(-int8_shift), _mm512_loadu_si512(input + k));
  std::array<std::int32_t, vector_lanes> parts{};
  _mm512_storeu_si512(parts.data(), shifts);
  const std::int32_t shift = std::reduce(parts.begin(), parts.end());
  for (float& sum : sums) sum = static_cast<float>(std::bit_cast<std::int32_t>(sum) - shift);
}

template <DataType Type, Index Columns, Index Streams>
void add_chunks(const std::uint32_t* input, const Panel& panel, std::span<PanelRow> sums) {
  static constexpr std::array by_rows{
      add_tile<Type, Columns, Streams, 1>, add_tile<Type, Columns, Streams, 2>,
      add_tile<Type, Columns, Streams, 3>, add_tile<Type, Columns, Streams, tile_rows>};
  constexpr Index chunk_depth = Streams == 1 ? 16 : 8;
  const Index rows = std::ssize(sums);
  const Index stream_depth = panel.depth / Streams;
  for (Index k = 0; k < stream_depth; k += chunk_depth) {
    const Index end = std::min(k + chunk_depth, stream_depth);
    const Chunk chunk{.weights = panel.weights + k * Columns,
                      .next = end < stream_depth ? panel.weights + end * Columns : panel.next,
                      .depth = end - k,
                      .stream_depth = stream_depth,
                      .tiles = (rows + tile_rows - 1) / tile_rows};
    for (Index row = 0; row < rows; row += tile_rows)
      by_rows[std::min(tile_rows, rows - row) - 1](input + row * panel.depth + k, chunk, row / tile_rows,
                                                   &sums[row]);
  }
}

/// Zen 5, AMD's first with VP2INTERSECT, reads one stream far quicker than four, unless tiles take turns.
/// This is not chosen by timing, because it sets the order of the sums.
bool suits_one_stream(Index rows) {
  return rows <= tile_rows && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
}

template <DataType Type, Index Columns>
void multiply(const std::uint32_t* input, const Panel& panel, std::span<PanelRow> sums) {
  const Index rows = std::ssize(sums);
  std::ranges::fill(sums, PanelRow{});
  (suits_one_stream(rows) ? add_chunks<Type, Columns, 1> : add_chunks<Type, Columns, 4>)(input, panel, sums);
  if constexpr (Type == DataType::int8)
    for (Index row = 0; row < rows; ++row) unshift(input + row * panel.depth, panel.depth, sums[row]);
}

template <Index Columns>
PanelProduct product_for(DataType type) {
  if (type == DataType::bf16 && __builtin_cpu_supports("avx512bf16"))
    return multiply<DataType::bf16, Columns>;
  if (type == DataType::int8 && __builtin_cpu_supports("avx512vnni"))
    return multiply<DataType::int8, Columns>;
  return nullptr;
}

}  // namespace

PanelProduct find_panel_product(DataType type, std::int64_t columns) {
  return columns == amx_panel_columns ? product_for<amx_panel_columns>(type)
                                      : product_for<most_panel_columns>(type);
}

}  // namespace hpinfer::kernels::cpu

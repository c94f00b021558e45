// Both products take pairs of bf16 and sum in fp32. A page holds the keys as [head_size / 2][page_tokens]
// pairs of neighbouring elements, and then the values as [page_tokens / 2][head_size] pairs of neighbouring
// tokens.
//
// A tile of queries meets a stretch of tokens at a time, so that its scores stay in L1. The softmax carries
// its largest score and its sum from one stretch to the next.
#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "kernels/cpu/page_kernel.hpp"
#include "kernels/cpu/x86/bf16_vectors.hpp"

// std::array drops the attributes of vector types.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace hpinfer::kernels::cpu {
namespace bf16 {
namespace {

using Pair = std::int32_t;

static_assert(page_tokens == lanes);
constexpr Index page_pairs = page_tokens / 2;
constexpr Index most_head_size = 256;
/// A tile's sums fill 24 of the 32 registers.
constexpr Index most_rows = 8;
constexpr Index most_vectors = 3;
constexpr Index stretch_tokens = 8 * most_vectors * page_tokens;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

constexpr Index pages_for(Index tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// The width of the next tile. One vector alone has too few sums to hide their latency.
constexpr Index next_vectors(Index left) {
  return left == most_vectors + 1 ? 2 : std::min(left, most_vectors);
}

[[HPINFER_AVX512_BF16]] void store_keys(NewTokens tokens, Index head_pairs, Pair* keys) {
  const __mmask16 places = unsigned{first_lanes(tokens.count)} << static_cast<unsigned>(tokens.place);
  for (Index left = 0; left < head_pairs; left += lanes) {
    const __mmask16 columns = first_lanes(head_pairs - left);
    __m512i block[lanes];
    const std::byte* key = tokens.keys.first + left * sizeof(Pair);
#pragma GCC unroll 16
    for (Index place = 0; place < lanes; ++place) {
      block[place] = _mm512_maskz_loadu_epi32(columns, key);
      if (place >= tokens.place && place + 1 < tokens.place + tokens.count) key += tokens.keys.stride;
    }
    transpose(block);
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i)
      if (left + i < head_pairs) _mm512_mask_storeu_epi32(keys + (left + i) * lanes, places, block[i]);
  }
}

/// An even token that comes last clears its partner, which the product reads even if no query sees it.
[[HPINFER_AVX512_BF16]] void store_values(NewTokens tokens, Index head_size, Pair* values) {
  for (Index even = -(tokens.place % 2); even < tokens.count; even += 2) {
    const __mmask32 halves = even < 0 ? 0xAAAAAAAA : 0xFFFFFFFF;
    const __mmask16 has_odd = even + 1 < tokens.count ? 0xFFFF : 0;
    const std::byte* first = tokens.values[std::max<Index>(even, 0)];
    const std::byte* second = tokens.values[std::min(even + 1, tokens.count - 1)];
    Pair* const target = values + (tokens.place + even) / 2 * head_size;
    for (Index column = 0; column < head_size; column += lanes) {
      const __m512i low = _mm512_cvtepu16_epi32(_mm256_loadu_epi16(first + 2 * column));
      const __m512i high = _mm512_maskz_cvtepu16_epi32(has_odd, _mm256_loadu_epi16(second + 2 * column));
      _mm512_mask_storeu_epi16(target + column, halves, _mm512_or_si512(low, _mm512_slli_epi32(high, 16)));
    }
  }
}

/// One step of both products: a pair from each of `Rows` rows, times the vectors at `right`.
template <Index Rows, Index Vectors, std::size_t Width>
[[HPINFER_AVX512_BF16, gnu::always_inline]] inline void add_step(
    __m512 (&sums)[Rows][Vectors], const std::array<std::array<Pair, Width>, most_rows>& left, Index step,
    const __m512i (&right)[Vectors]) {
#pragma GCC unroll 8
  for (Index row = 0; row < Rows; ++row) {
    const auto pair = reinterpret_cast<__m512bh>(_mm512_set1_epi32(left[row][step]));
#pragma GCC unroll 3
    for (Index i = 0; i < Vectors; ++i)
      sums[row][i] = _mm512_dpbf16_ps(sums[row][i], pair, reinterpret_cast<__m512bh>(right[i]));
  }
}

/// A number for each row of a tile, in a vector's room.
using ByRow = std::array<float, lanes>;

/// What the softmax of a tile has found in the stretches so far. `largest` is scaled, and in units of ln 2.
struct alignas(64) Softmax {
  ByRow largest;
  ByRow sum;
};

struct alignas(64) TileMemory {
  // A vector more in each row spreads the rows over the sets of the cache.
  std::array<std::array<Pair, most_head_size / 2 + lanes>, most_rows> queries;
  std::array<std::array<float, stretch_tokens + lanes>, most_rows> scores;
  std::array<std::array<Pair, stretch_tokens / 2 + lanes>, most_rows> weights;
  std::array<std::array<float, lanes>, most_rows> largest;  ///< of each lane of the scores
  ByRow kept;   ///< the factor of the answer from earlier stretches
  ByRow share;  ///< the factor of the whole answer, in the last stretch
};

/// A tile of queries and a stretch of tokens. A tile with fewer queries than its kernel repeats the last.
struct Meeting {
  HeadRows queries;
  DataType query_type;
  Index rows;
  std::array<std::int32_t, most_rows> seen;  ///< by each row, from the stretch's first token on
  std::array<std::byte*, most_rows> answers;
  Format answer_format;
  HeadPages pages;    ///< from the stretch's first
  Index later_pages;  ///< that follow it, and are worth a prefetch
  bool is_first;
  Index head_size;
  float scale;
  Softmax* softmax;
  float* partial_answers;  ///< [rows][head_size], from one stretch to the next

  [[nodiscard]] Index tokens() const { return std::min<Index>(seen.back(), stretch_tokens); }
  [[nodiscard]] bool is_last() const { return seen.back() <= stretch_tokens; }
};

/// Up to 32 elements, as pairs.
[[HPINFER_AVX512_BF16]] __m512i read_pairs(const std::byte* elements, DataType type, bool two_vectors) {
  if (type == DataType::bf16) return _mm512_maskz_loadu_epi32(two_vectors ? 0xFFFF : 0xFF, elements);
  const __m512 second = _mm512_maskz_loadu_ps(two_vectors ? 0xFFFF : 0, elements + sizeof(__m512));
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(second, _mm512_loadu_ps(elements)));
}

template <Index Rows>
[[HPINFER_AVX512_BF16]] void read_queries(const Meeting& meeting, TileMemory& memory) {
  const Index head_size = meeting.head_size;
  const Index rows = meeting.rows;
  const Index stride = meeting.queries.stride;
  const DataType type = meeting.query_type;
  for (Index left = 0; left < head_size; left += 2 * lanes) {
    const std::byte* query = meeting.queries.first + left * size_of(type);
#pragma GCC unroll 8
    for (Index row = 0; row < Rows; ++row) {
      _mm512_store_si512(&memory.queries[row][left / 2], read_pairs(query, type, left + lanes < head_size));
      if (row + 1 < rows) query += stride;
    }
  }
}

/// In decode no other tile has read the pages, so they come from memory, and are worth a prefetch.
enum class Source : std::uint8_t { cache, memory };

/// While it reads the keys from memory, it prefetches their values.
template <Source From, Index Rows, Index Vectors>
[[HPINFER_AVX512_BF16]] void score_pages(const Meeting& meeting, Index first_page, TileMemory& memory) {
  constexpr Index unrolled = 4;
  const Index head_pairs = meeting.head_size / 2;
  const Pair* keys[Vectors];
  for (Index i = 0; i < Vectors; ++i) keys[i] = reinterpret_cast<const Pair*>(meeting.pages[first_page + i]);
  __m512 sums[Rows][Vectors] = {};
  Index done = 0;
  do {
#pragma GCC unroll 4
    for (Index step = done; step < done + unrolled; ++step) {
      __m512i right[Vectors];
#pragma GCC unroll 3
      for (Index i = 0; i < Vectors; ++i) {
        right[i] = _mm512_loadu_si512(keys[i] + step * lanes);
        if constexpr (From == Source::memory)
          __builtin_prefetch(keys[i] + (head_pairs + step) * lanes, 0, /*into L2*/ 2);
      }
      add_step(sums, memory.queries, step, right);
    }
    done += unrolled;
  } while (done < head_pairs);
  const Index first = first_page * lanes;
  if (first + Vectors * lanes > meeting.seen.front()) {
#pragma GCC unroll 3
    for (Index i = 0; i < Vectors; ++i) {
      const __m512i tokens = _mm512_add_epi32(lane_numbers(), _mm512_set1_epi32(first + i * lanes));
#pragma GCC unroll 8
      for (Index row = 0; row < Rows; ++row) {
        const __mmask16 unseen = _mm512_cmpge_epi32_mask(tokens, _mm512_set1_epi32(meeting.seen[row]));
        sums[row][i] = _mm512_mask_mov_ps(sums[row][i], unseen, _mm512_set1_ps(minus_infinity));
      }
    }
  }
#pragma GCC unroll 8
  for (Index row = 0; row < Rows; ++row) {
    __m512 largest = _mm512_load_ps(memory.largest[row].data());
#pragma GCC unroll 3
    for (Index i = 0; i < Vectors; ++i) {
      _mm512_store_ps(&memory.scores[row][first + i * lanes], sums[row][i]);
      largest = _mm512_max_ps(largest, sums[row][i]);
    }
    _mm512_store_ps(memory.largest[row].data(), largest);
  }
}

/// Weighs one or two pages from token `first` on, and adds the rounded weights to `sums`.
template <Index Pages, Index Rows>
[[HPINFER_AVX512_BF16, gnu::always_inline]] inline void weigh_pages(const Softmax& softmax, __m512 scale,
                                                                    Index first, TileMemory& memory,
                                                                    __m512 (&sums)[Rows]) {
  const __m512bh ones = _mm512_cvtne2ps_pbh(_mm512_set1_ps(1), _mm512_set1_ps(1));
#pragma GCC unroll 8
  for (Index row = 0; row < Rows; ++row) {
    __m512 powers[2] = {};
#pragma GCC unroll 2
    for (Index i = 0; i < Pages; ++i)
      powers[i] = power_of_two(_mm512_fmsub_ps(_mm512_load_ps(&memory.scores[row][first + i * lanes]), scale,
                                               _mm512_set1_ps(softmax.largest[row])));
    const __m512bh weights = _mm512_cvtne2ps_pbh(powers[1], powers[0]);
    sums[row] = _mm512_dpbf16_ps(sums[row], weights, ones);
    _mm512_store_si512(&memory.weights[row][first / 2], reinterpret_cast<__m512i>(weights));
  }
}

/// Turns the scores into weights, which are divided by their sum only at the end.
template <Index Rows>
[[HPINFER_AVX512_BF16]] void weigh(const Meeting& meeting, TileMemory& memory) {
  Softmax& softmax = *meeting.softmax;
  const __m512 scale = _mm512_set1_ps(meeting.scale);
  __m512 by_lane[Rows];
#pragma GCC unroll 8
  for (Index row = 0; row < Rows; ++row) by_lane[row] = _mm512_load_ps(memory.largest[row].data());
  __m512 largest = _mm512_mul_ps(fold_rows<Fold::largest>(by_lane), scale);
  __m512 sum = _mm512_setzero_ps();
  if (!meeting.is_first) {
    const __m512 earlier = _mm512_load_ps(softmax.largest.data());
    largest = _mm512_max_ps(largest, earlier);
    const __m512 kept = power_of_two(_mm512_sub_ps(earlier, largest));
    sum = _mm512_mul_ps(kept, _mm512_load_ps(softmax.sum.data()));
    _mm512_store_ps(memory.kept.data(), kept);
  }
  _mm512_store_ps(softmax.largest.data(), largest);

  __m512 sums[Rows] = {};
  const Index tokens = meeting.tokens();
  Index first = 0;
  for (; first + lanes < tokens; first += 2 * lanes) weigh_pages<2>(softmax, scale, first, memory, sums);
  if (first < tokens) weigh_pages<1>(softmax, scale, first, memory, sums);
  sum = _mm512_add_ps(sum, fold_rows<Fold::sum>(sums));
  _mm512_store_ps(softmax.sum.data(), sum);
  _mm512_store_ps(memory.share.data(), _mm512_div_ps(_mm512_set1_ps(1 / meeting.answer_format.scale), sum));
}

/// Adds what earlier stretches have found, and keeps the sums for the next stretch or writes the answers.
template <Index Rows, Index Vectors>
[[HPINFER_AVX512_BF16, gnu::always_inline]] inline void finish_columns(const Meeting& meeting, Index left,
                                                                       const TileMemory& memory,
                                                                       const __m512 (&sums)[Rows][Vectors]) {
  const bool is_first = meeting.is_first;
  const bool is_last = meeting.is_last();
  const bool narrow = meeting.answer_format.narrow();
#pragma GCC unroll 8
  for (Index row = 0; row < Rows; ++row) {
    float* const partial = meeting.partial_answers + row * meeting.head_size + left;
    std::byte* const answer = meeting.answers[row];
#pragma GCC unroll 3
    for (Index i = 0; i < Vectors; ++i) {
      __m512 sum = sums[row][i];
      if (!is_first)
        sum = _mm512_fmadd_ps(_mm512_load_ps(partial + i * lanes), _mm512_set1_ps(memory.kept[row]), sum);
      if (!is_last) {
        _mm512_store_ps(partial + i * lanes, sum);
        continue;
      }
      sum = _mm512_mul_ps(sum, _mm512_set1_ps(memory.share[row]));
      if (narrow)
        _mm_storeu_epi8(answer + left + i * lanes, to_int8(sum));
      else
        _mm256_storeu_epi16(answer + 2 * (left + i * lanes), to_bf16(sum));
    }
  }
}

/// While it reads the values from memory, it prefetches the keys of the next stretch.
template <Source From, Index Rows, Index Vectors>
[[HPINFER_AVX512_BF16]] void mix_columns(const Meeting& meeting, Index first_vector, TileMemory& memory) {
  const Index head_size = meeting.head_size;
  const Index left = first_vector * lanes;
  const Index steps = (meeting.tokens() + 1) / 2;
  __m512 sums[Rows][Vectors] = {};
  Index step = 0;
  do {
    const Index page = step / page_pairs;
    const Pair* values = reinterpret_cast<const Pair*>(meeting.pages[page]) + page_pairs * head_size + left;
    const Pair* ahead =
        page < meeting.later_pages
            ? reinterpret_cast<const Pair*>(meeting.pages[page + pages_for(stretch_tokens)]) + left
            : values;
    const Index count = std::min(page_pairs, steps - step);
#pragma GCC unroll 8
    for (Index pair = 0; pair < page_pairs; ++pair) {
      __m512i right[Vectors];
#pragma GCC unroll 3
      for (Index i = 0; i < Vectors; ++i) {
        right[i] = _mm512_loadu_si512(values + pair * head_size + i * lanes);
        if constexpr (From == Source::memory)
          __builtin_prefetch(ahead + pair * head_size + i * lanes, 0, /*into L2*/ 2);
      }
      add_step(sums, memory.weights, step + pair, right);
      if (pair + 1 == count) break;
    }
    step += page_pairs;
  } while (step < steps);
  finish_columns(meeting, left, memory, sums);
}

template <Source From, Index Rows>
[[HPINFER_AVX512_BF16]] void meet(const Meeting& meeting, TileMemory& memory) {
  static constexpr std::array score_by_vectors{score_pages<From, Rows, 1>, score_pages<From, Rows, 2>,
                                               score_pages<From, Rows, 3>};
  static constexpr std::array mix_by_vectors{mix_columns<From, Rows, 1>, mix_columns<From, Rows, 2>,
                                             mix_columns<From, Rows, 3>};
  read_queries<Rows>(meeting, memory);
  // Stores that miss the cache would hold up those of the next tile.
  const Index answer_bytes = meeting.head_size * size_of(meeting.answer_format.type);
  for (Index at = 0; at < answer_bytes; at += sizeof(__m512))
    for (Index row = 0; row < Rows; ++row) __builtin_prefetch(meeting.answers[row] + at, /*to write*/ 1);
  for (Index row = 0; row < Rows; ++row)
    _mm512_store_ps(memory.largest[row].data(), _mm512_set1_ps(minus_infinity));
  const Index pages = pages_for(meeting.tokens());
  for (Index page = 0; page < pages; page += next_vectors(pages - page))
    score_by_vectors[next_vectors(pages - page) - 1](meeting, page, memory);
  weigh<Rows>(meeting, memory);
  const Index vectors = meeting.head_size / lanes;
  for (Index vector = 0; vector < vectors; vector += next_vectors(vectors - vector))
    mix_by_vectors[next_vectors(vectors - vector) - 1](meeting, vector, memory);
}

/// Tiles of few rows are rare outside decode.
void meet_in_smallest_tile(Source source, const Meeting& meeting, TileMemory& memory) {
  if (meeting.rows == 1)
    meet<Source::memory, 1>(meeting, memory);
  else if (meeting.rows == 2)
    meet<Source::memory, 2>(meeting, memory);
  else if (meeting.rows <= 4)
    meet<Source::memory, 4>(meeting, memory);
  else if (source == Source::memory)
    meet<Source::memory, most_rows>(meeting, memory);
  else
    meet<Source::cache, most_rows>(meeting, memory);
}

class Bf16Kernel final : public PageKernel {
 public:
  Bf16Kernel(int head_size, float scale)
      : head_size_(head_size), scale_(scale * std::numbers::log2e_v<float>) {}

  [[nodiscard]] Index best_queries() const override { return 8 * most_rows; }

  [[nodiscard]] std::size_t scratch_bytes(Index queries, Index /*tokens*/) const override {
    return sizeof(TileMemory) + (queries + most_rows - 1) / most_rows * carried_bytes();
  }

  void store(const NewTokens& tokens, std::byte* page) const override {
    auto* const keys = reinterpret_cast<Pair*>(page);
    store_keys(tokens, head_size_ / 2, keys);
    store_values(tokens, head_size_, keys + page_pairs * head_size_);
  }

  void attend(const Queries& queries, const HeadPages& pages, const HeadAnswers& answers,
              std::byte* scratch) const override {
    auto& memory = *reinterpret_cast<TileMemory*>(scratch);
    const Index tokens = queries.seen_by(queries.rows - 1);
    const Index answer_bytes = head_size_ * size_of(answers.format.type);
    Meeting meeting{.query_type = queries.type,
                    .answer_format = answers.format,
                    .head_size = head_size_,
                    .scale = scale_};
    for (Index first = 0; first < tokens; first += stretch_tokens) {
      meeting.pages = {pages.first, pages.stride, pages.table + first / page_tokens};
      meeting.is_first = first == 0;
      QueryPlace place;
      for (Index top = 0; top < queries.count(); top += most_rows) {
        meeting.queries = {queries.heads[top], queries.heads.stride};
        meeting.rows = std::min(most_rows, queries.count() - top);
        for (Index row = 0; row < most_rows; ++row) {
          meeting.seen[row] = queries.seen_by(place.row) - first;
          meeting.answers[row] = answers.first + place.row * answers.row_stride + place.member * answer_bytes;
          if (top + row + 1 < queries.count()) place.advance(queries.group);
        }
        if (meeting.tokens() <= 0) continue;
        const bool is_last_tile = top + meeting.rows == queries.count();
        meeting.later_pages = is_last_tile ? pages_for(tokens - first) - pages_for(stretch_tokens) : 0;
        std::byte* const carried = scratch + sizeof(TileMemory) + top / most_rows * carried_bytes();
        meeting.softmax = reinterpret_cast<Softmax*>(carried);
        meeting.partial_answers = reinterpret_cast<float*>(carried + sizeof(Softmax));
        meet_in_smallest_tile(queries.rows == 1 ? Source::memory : Source::cache, meeting, memory);
      }
    }
  }

 private:
  /// Counts through the queries without a division.
  struct QueryPlace {
    Index row = 0;
    Index member = 0;  ///< of the row's group

    void advance(Index group) {
      if (++member < group) return;
      member = 0;
      ++row;
    }
  };

  /// What a tile keeps from one stretch to the next.
  [[nodiscard]] std::size_t carried_bytes() const {
    return sizeof(Softmax) + most_rows * head_size_ * sizeof(float);
  }

  Index head_size_;
  float scale_;
};

}  // namespace
}  // namespace bf16

std::unique_ptr<PageKernel> find_bf16_kernel(const Formats& formats, int head_size, float scale) {
  const bool types_suit = formats.wide == DataType::bf16 &&
                          (formats.output.type == DataType::bf16 || formats.output.type == DataType::int8);
  const bool size_suits = head_size % bf16::lanes == 0 && head_size <= bf16::most_head_size;
  // The largest score is found before the scale is applied.
  if (!types_suit || !size_suits || scale <= 0 || !__builtin_cpu_supports("avx512bf16")) return nullptr;
  return std::make_unique<bf16::Bf16Kernel>(head_size, scale);
}

}  // namespace hpinfer::kernels::cpu
// NOLINTEND(modernize-avoid-c-arrays)

// Each page is read and widened to fp32 once for all the queries.
//
// A page holds the keys as [head_size][page_tokens] and then the values as [page_tokens][head_size]. Both
// products can then run along vectors, with no sums across them.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/conversion.hpp"
#include "kernels/cpu/page_kernel.hpp"
#include "kernels/cpu/vector_math.hpp"

namespace hpinfer::kernels::cpu {
namespace {

using Index = std::int64_t;

constexpr Index lanes = page_tokens;
/// Products go a strip of two vectors at a time: two pages of keys, or that many columns of values.
constexpr Index strip = 2 * lanes;

constexpr Index whole_strips(Index count) { return (count + strip - 1) / strip * strip; }

struct Matrix {
  float* data;
  Index stride;

  [[nodiscard]] float* row(Index index) const { return data + index * stride; }
  [[nodiscard]] Matrix from(Index top, Index left) const { return {row(top) + left, stride}; }
};

/// `depth` rows of two vectors, the second `gap` floats after the first.
struct Strip {
  Matrix rows;
  Index gap;
  Index depth;
};

template <Index Rows>
[[gnu::always_inline]] inline void add_tile(Matrix left, const Strip& right, Matrix out) {
  std::array<std::array<float, lanes>, 2 * Rows> sums{};
  for (Index k = 0; k < right.depth; ++k) {
#pragma GCC unroll 8
    for (Index vector = 0; vector < 2 * Rows; ++vector) {
      const float factor = left.row(vector / 2)[k];
      const float* values = right.rows.row(k) + vector % 2 * right.gap;
#pragma omp simd
      for (Index i = 0; i < lanes; ++i) sums[vector][i] += factor * values[i];
    }
  }
#pragma GCC unroll 8
  for (Index vector = 0; vector < 2 * Rows; ++vector) {
    float* target = out.row(vector / 2) + vector % 2 * lanes;
#pragma omp simd
    for (Index i = 0; i < lanes; ++i) target[i] += sums[vector][i];
  }
}

/// out += left * right, for `rows` rows.
HPINFER_VECTOR_CLONES void add_product(Matrix left, Index rows, Strip right, Matrix out) {
  Index row = 0;
  for (; row + 4 <= rows; row += 4) add_tile<4>(left.from(row, 0), right, out.from(row, 0));
  for (; row < rows; ++row) add_tile<1>(left.from(row, 0), right, out.from(row, 0));
}

HPINFER_VECTOR_CLONES void softmax(float* scores, Index count, float scale) {
  float largest = scores[0] * scale;
#pragma omp simd reduction(max : largest)
  for (Index i = 0; i < count; ++i) largest = largest > scores[i] * scale ? largest : scores[i] * scale;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) {
    scores[i] = vector_exp(scores[i] * scale - largest);
    sum += scores[i];
  }
  const float share = 1 / sum;
#pragma omp simd
  for (Index i = 0; i < count; ++i) scores[i] *= share;
}

template <class Word>
void copy_to_column(const std::byte* from, Index count, std::byte* to) {
  for (Index i = 0; i < count; ++i)
    std::memcpy(to + i * lanes * sizeof(Word), from + i * sizeof(Word), sizeof(Word));
}

class WideningKernel final : public PageKernel {
 public:
  WideningKernel(DataType type, int head_size, float scale)
      : type_(type), head_size_(head_size), head_bytes_(head_size * size_of(type)), scale_(scale) {}

  [[nodiscard]] Index best_queries() const override { return 32; }

  [[nodiscard]] std::size_t scratch_bytes(Index queries, Index tokens) const override {
    return (queries * (whole_strips(head_size_) + whole_strips(tokens)) + strip * (head_size_ + 1)) *
           sizeof(float);
  }

  void store(const NewTokens& tokens, std::byte* page) const override {
    const auto copy_key = type_ == DataType::fp32 ? copy_to_column<float> : copy_to_column<std::uint16_t>;
    for (Index token = 0; token < tokens.count; ++token) {
      const Index place = tokens.place + token;
      copy_key(tokens.keys[token], head_size_, page + place * size_of(type_));
      std::memcpy(page + (lanes + place) * head_bytes_, tokens.values[token], head_bytes_);
    }
  }

  void attend(const Queries& queries, const HeadPages& pages, const HeadAnswers& answers,
              std::byte* scratch) const override {
    const Index count = queries.count();
    const Index tokens = queries.seen_by(queries.rows - 1);
    const Matrix heads{reinterpret_cast<float*>(scratch), whole_strips(head_size_)};
    const Matrix scores{heads.row(count), whole_strips(tokens)};
    const Work work{queries, pages, tokens, heads, scores, scores.row(count)};
    for (Index query = 0; query < count; ++query)
      widen(queries.heads[query], queries.type, std::span(heads.row(query), head_size_));
    score(work);
    mix(work);
    const Index answer_bytes = head_size_ * size_of(answers.format.type);
    for (Index query = 0; query < count; ++query)
      narrow(
          std::span(heads.row(query), head_size_), answers.format,
          answers.first + query / queries.group * answers.row_stride + query % queries.group * answer_bytes);
  }

 private:
  enum class Part : std::uint8_t { keys, values };

  struct Work {
    Queries queries;
    HeadPages pages;
    Index tokens;
    Matrix heads;    ///< by query: first the query, later its answer
    Matrix scores;   ///< by query
    float* widened;  ///< two pages of keys or values, and room for a strip to run past them
  };

  /// Widens the pages of the strip of tokens that starts at `first`, and prefetches those of the next.
  void read_strip(const Work& work, Index first, Part part) const {
    const Index part_bytes = lanes * head_bytes_;
    const Index offset = static_cast<Index>(part) * part_bytes;
    for (Index token = first; token < std::min(first + strip, work.tokens); token += lanes) {
      if (work.queries.rows == 1 && token + strip < work.tokens)
        HeadRows{work.pages[(token + strip) / lanes] + offset, 0}.prefetch(1, part_bytes);
      widen(work.pages[token / lanes] + offset, type_,
            std::span(work.widened + (token - first) * head_size_, lanes * head_size_));
    }
  }

  void score(const Work& work) const {
    const Index queries = work.queries.count();
    std::fill(work.scores.data, work.scores.row(queries), 0);
    for (Index first = 0; first < work.tokens; first += strip) {
      read_strip(work, first, Part::keys);
      add_product(work.heads, queries, {{work.widened, lanes}, lanes * head_size_, head_size_},
                  work.scores.from(0, first));
    }
    for (Index query = 0; query < queries; ++query) {
      const Index seen = work.queries.seen_by(query / work.queries.group);
      softmax(work.scores.row(query), seen, scale_);
      std::fill(work.scores.row(query) + seen, work.scores.row(query + 1), 0);
    }
  }

  void mix(const Work& work) const {
    const Index queries = work.queries.count();
    std::fill(work.heads.data, work.heads.row(queries), 0);
    for (Index first = 0; first < work.tokens; first += strip) {
      read_strip(work, first, Part::values);
      for (Index column = 0; column < head_size_; column += strip)
        add_product(work.scores.from(0, first), queries,
                    {{work.widened + column, head_size_}, lanes, std::min(strip, work.tokens - first)},
                    work.heads.from(0, column));
    }
  }

  DataType type_;
  Index head_size_;
  Index head_bytes_;
  float scale_;
};

}  // namespace

std::unique_ptr<PageKernel> make_widening_kernel(DataType type, int head_size, float scale) {
  return std::make_unique<WideningKernel>(type, head_size, scale);
}

}  // namespace hpinfer::kernels::cpu

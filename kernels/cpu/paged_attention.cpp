// A task is a few rows of one sample and one KV head. All the query heads of its group take part, so that
// each page is read and widened to fp32 once for all of them.
//
// A page holds, for each KV head, the keys as [head_size][page_tokens] and then the values as
// [page_tokens][head_size]. Both products can then run along vectors, with no sums across them.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu/layers.hpp"
#include "kernels/cpu/vector_math.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/host/rotation.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

using Index = std::int64_t;

constexpr Index lanes = page_tokens;
/// Products go a strip of two vectors at a time: two pages of keys, or that many columns of values.
constexpr Index strip = 2 * lanes;
constexpr Index task_queries = 32;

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

HPINFER_VECTOR_CLONES void norm_head(float* head, std::span<const float> gain, float epsilon) {
  const float scale = inverse_root_mean_square(head, gain.size(), epsilon);
#pragma omp simd
  for (std::size_t i = 0; i < gain.size(); ++i) head[i] *= scale * gain[i];
}

template <class Word>
void copy_to_column(const std::byte* from, Index count, std::byte* to) {
  for (Index i = 0; i < count; ++i)
    std::memcpy(to + i * lanes * sizeof(Word), from + i * sizeof(Word), sizeof(Word));
}

/// Consecutive rows of one sample.
struct Block {
  const std::int32_t* pages;  ///< the sample's
  Index first_row;
  Index rows;
  Index past;  ///< the tokens before its first row

  [[nodiscard]] Index tokens() const { return past + rows; }
};

/// One thread's share of the scratch.
struct Workspace {
  Matrix heads;   ///< by query: first the query, later its answer
  Matrix scores;  ///< by query
  float* pages;   ///< two pages of one head's keys or values, and room for a strip to run past them
};

class PagedAttentionLayer final : public host::LoopLayer {
 public:
  PagedAttentionLayer(PagedAttention op, const Context& context)
      : op_(std::move(op)),
        context_(context),
        group_(op_.heads / op_.kv_heads),
        block_rows_(std::max<Index>(1, task_queries / group_)),
        head_bytes_(op_.head_size * size_of(context.formats.wide)),
        query_gain_(read_weights(op_.head_norm.query_gain)),
        key_gain_(read_weights(op_.head_norm.key_gain)) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return context_.threads() * workspace_bytes() + shape.rows * op_.heads * head_bytes_;
  }

 private:
  enum class Part : std::uint8_t { keys, values };

  [[nodiscard]] std::size_t workspace_bytes() const {
    const Index per_query = whole_strips(op_.head_size) + whole_strips(op_.pages_per_sample * lanes);
    return aligned((block_rows_ * group_ * per_query + strip * (op_.head_size + 1)) * sizeof(float));
  }

  [[nodiscard]] Workspace workspace(const Block& block, void* scratch) const {
    void* share = static_cast<std::byte*>(scratch) + host::thread_index() * workspace_bytes();
    const Matrix heads{static_cast<float*>(share), whole_strips(op_.head_size)};
    const Matrix scores{heads.row(block.rows * group_), whole_strips(block.tokens())};
    return {heads, scores, scores.row(block.rows * group_)};
  }

  [[nodiscard]] std::vector<Block> blocks_of(const Shape& shape, const Operands& operands) const {
    std::vector<Block> blocks;
    for (Index sample = 0; sample < shape.samples; ++sample) {
      const Index start = operands.starts[sample];
      const Index rows = operands.starts[sample + 1] - start;
      for (Index row = 0; row < rows; row += block_rows_)
        blocks.push_back({operands.pages + sample * op_.pages_per_sample, start + row,
                          std::min(block_rows_, rows - row), operands.past[sample] + row});
    }
    return blocks;
  }

  /// One head's keys or values in the page that holds `token`.
  [[nodiscard]] std::byte* cached(const Operands& operands, const Block& block, Index token, Index kv_head,
                                  Part part) const {
    const Index head = Index{block.pages[token / lanes]} * op_.kv_heads + kv_head;
    return static_cast<std::byte*>(operands.cache) +
           (head * 2 + static_cast<Index>(part)) * lanes * head_bytes_;
  }

  /// The turned queries lie in the scratch, after the workspaces.
  [[nodiscard]] std::byte* query_of(const Operands& operands, Index head) const {
    return static_cast<std::byte*>(operands.scratch) + context_.threads() * workspace_bytes() +
           head * head_bytes_;
  }

  /// Adds the block's keys and values to the cache, and turns its queries.
  void append(const Operands& operands, const Block& block) const {
    const DataType type = context_.formats.wide;
    const auto copy_key = type == DataType::fp32 ? copy_to_column<float> : copy_to_column<std::uint16_t>;
    const Index turned_heads = op_.heads + op_.kv_heads;
    std::vector<float> turned(turned_heads * op_.head_size);
    std::vector<std::byte> keys(op_.kv_heads * head_bytes_);
    for (Index token = block.past; token < block.tokens(); ++token) {
      const Index row = block.first_row + token - block.past;
      const std::byte* input =
          static_cast<const std::byte*>(operands.input) + row * (turned_heads + op_.kv_heads) * head_bytes_;
      widen(input, type, turned);
      const host::Rotation turn(op_.rotary, static_cast<int>(token));
      for (Index head = 0; head < turned_heads; ++head) {
        float* const values = &turned[head * op_.head_size];
        if (op_.head_norm.applies())
          norm_head(values, head < op_.heads ? query_gain_ : key_gain_, op_.head_norm.epsilon);
        turn(values);
      }
      narrow(std::span(turned).first(op_.heads * op_.head_size), type, query_of(operands, row * op_.heads));
      narrow(std::span(turned).last(op_.kv_heads * op_.head_size), type, keys.data());
      for (Index head = 0; head < op_.kv_heads; ++head) {
        copy_key(&keys[head * head_bytes_], op_.head_size,
                 cached(operands, block, token, head, Part::keys) + token % lanes * size_of(type));
        std::memcpy(cached(operands, block, token, head, Part::values) + token % lanes * head_bytes_,
                    input + (turned_heads + head) * head_bytes_, head_bytes_);
      }
    }
  }

  /// Widens the pages of the strip of tokens that starts at `first`, and prefetches those of the next.
  void read_strip(const Operands& operands, const Block& block, Index first, Index kv_head, Part part,
                  float* out) const {
    constexpr Index line_bytes = 64;
    for (Index token = first; token < std::min(first + strip, block.tokens()); token += lanes) {
      if (block.rows == 1 && token + strip < block.tokens()) {
        const std::byte* next = cached(operands, block, token + strip, kv_head, part);
        for (Index at = 0; at < lanes * head_bytes_; at += line_bytes)
          __builtin_prefetch(next + at, 0, /*into L2*/ 2);
      }
      widen(cached(operands, block, token, kv_head, part), context_.formats.wide,
            std::span(out + (token - first) * op_.head_size, lanes * op_.head_size));
    }
  }

  void score(const Operands& operands, const Block& block, Index kv_head, const Workspace& work) const {
    const Index queries = block.rows * group_;
    std::fill(work.scores.data, work.scores.row(queries), 0);
    for (Index first = 0; first < block.tokens(); first += strip) {
      read_strip(operands, block, first, kv_head, Part::keys, work.pages);
      add_product(work.heads, queries, {{work.pages, lanes}, lanes * op_.head_size, op_.head_size},
                  work.scores.from(0, first));
    }
    for (Index query = 0; query < queries; ++query) {
      const Index seen = block.past + query / group_ + 1;
      softmax(work.scores.row(query), seen, op_.scale);
      std::fill(work.scores.row(query) + seen, work.scores.row(query + 1), 0);
    }
  }

  void mix(const Operands& operands, const Block& block, Index kv_head, const Workspace& work) const {
    const Index queries = block.rows * group_;
    std::fill(work.heads.data, work.heads.row(queries), 0);
    for (Index first = 0; first < block.tokens(); first += strip) {
      read_strip(operands, block, first, kv_head, Part::values, work.pages);
      for (Index column = 0; column < op_.head_size; column += strip)
        add_product(work.scores.from(0, first), queries,
                    {{work.pages + column, op_.head_size}, lanes, std::min(strip, block.tokens() - first)},
                    work.heads.from(0, column));
    }
  }

  void attend(const Operands& operands, const Block& block, Index kv_head) const {
    const Workspace work = workspace(block, operands.scratch);
    const auto head = [&](Index query) { return std::span(work.heads.row(query), op_.head_size); };
    const auto place = [&](Index query) {
      return (block.first_row + query / group_) * op_.heads + kv_head * group_ + query % group_;
    };
    const Index queries = block.rows * group_;
    for (Index query = 0; query < queries; ++query)
      widen(query_of(operands, place(query)), context_.formats.wide, head(query));
    score(operands, block, kv_head, work);
    mix(operands, block, kv_head, work);
    for (Index query = 0; query < queries; ++query)
      host::write_outputs(head(query), context_.formats, operands, place(query) * op_.head_size);
  }

  void run(const Shape& shape, const Operands& operands) const override {
    const std::vector<Block> blocks = blocks_of(shape, operands);
    const Index count = std::ssize(blocks);
    host::parallel_rows(count, block_rows_ * op_.heads * op_.head_size,
                        [&](Index block) { append(operands, blocks[block]); });
    // A head's blocks follow one another while its pages are in the CPU's cache, and the longest go first.
    host::parallel_for(count * op_.kv_heads,
                       [&](Index task) { attend(operands, blocks[count - 1 - task % count], task / count); });
    const Index row_bytes = op_.heads * op_.head_size * size_of(context_.formats.output.type);
    auto* output = static_cast<std::byte*>(operands.output);
    std::fill(output + operands.starts[shape.samples] * row_bytes, output + shape.rows * row_bytes,
              std::byte{0});
  }

  PagedAttention op_;
  Context context_;
  Index group_;  ///< query heads to a KV head
  Index block_rows_;
  Index head_bytes_;
  std::vector<float> query_gain_;
  std::vector<float> key_gain_;
};

}  // namespace

std::unique_ptr<Layer> load(const PagedAttention& op, const Context& context) {
  return std::make_unique<PagedAttentionLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

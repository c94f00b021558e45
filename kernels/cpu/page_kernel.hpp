// Attention of some queries to one head's keys and values, which lie in pages of `page_tokens` tokens.
// A head's part of a page holds its keys and then its values, in an order that the kernel chooses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/formats.hpp"
#include "kernels/ops.hpp"

namespace hpinfer::kernels::cpu {

/// One head's elements in each of several rows.
struct HeadRows {
  const std::byte* first;
  std::int64_t stride;  ///< in bytes

  [[nodiscard]] const std::byte* operator[](std::int64_t row) const { return first + row * stride; }

  /// Asks for `bytes` of each of `count` rows, which are to be read soon. GCC would drop a call of it.
  [[gnu::always_inline]] void prefetch(std::int64_t count, std::int64_t bytes) const {
    constexpr std::int64_t line_bytes = 64;
    for (std::int64_t row = 0; row < count; ++row)
      for (std::int64_t at = 0; at < bytes; at += line_bytes)
        __builtin_prefetch((*this)[row] + at, 0, /*into L2*/ 2);
  }
};

/// Consecutive tokens of one page, in the kernel's type. The page's earlier tokens stay, and its later ones
/// are of no account.
struct NewTokens {
  HeadRows keys;
  HeadRows values;
  std::int64_t place;  ///< of the first, in its page
  std::int64_t count;
};

struct HeadPages {
  std::byte* first;  ///< the head's part of page 0
  std::int64_t stride;
  const std::int32_t* table;  ///< the sequence's pages, in order

  [[nodiscard]] std::byte* operator[](std::int64_t index) const { return first + table[index] * stride; }
};

/// Each row has `group` queries, and they follow one another.
struct Queries {
  HeadRows heads;
  DataType type;  ///< the kernel's, or fp32, which a kernel may round to its own
  std::int64_t rows;
  std::int64_t group;
  std::int64_t first_seen;  ///< the tokens that the first row sees
  bool causal;              ///< each further row sees one more

  [[nodiscard]] std::int64_t count() const { return rows * group; }
  [[nodiscard]] std::int64_t seen_by(std::int64_t row) const { return first_seen + (causal ? row : 0); }
};

/// Where the answers go. Those of one row lie end to end.
struct HeadAnswers {
  std::byte* first;
  std::int64_t row_stride;  ///< in bytes
  Format format;
};

class PageKernel {
 public:
  virtual ~PageKernel() = default;
  /// The queries that one call of `attend` should get.
  [[nodiscard]] virtual std::int64_t best_queries() const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes(std::int64_t queries, std::int64_t tokens) const = 0;
  virtual void store(const NewTokens& tokens, std::byte* page) const = 0;
  virtual void attend(const Queries& queries, const HeadPages& pages, const HeadAnswers& answers,
                      std::byte* scratch) const = 0;
};

/// For any wide type on any CPU. It widens each page to fp32.
std::unique_ptr<PageKernel> make_widening_kernel(DataType type, int head_size, float scale);

/// It multiplies in bf16. Null for other types, for unusual sizes and scales, and on a CPU without AVX-512
/// BF16.
std::unique_ptr<PageKernel> find_bf16_kernel(const Formats& formats, int head_size, float scale);

}  // namespace hpinfer::kernels::cpu

// Each thread takes one head of one sequence at a time, and puts its keys and values into pages of its own.
// The rows that a bucket leaves unused cost nothing.
#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/page_kernel.hpp"
#include "kernels/cpu/primitive.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

using Index = std::int64_t;

enum class InputPart : std::uint8_t { queries, keys, values };

/// One head of one sequence.
struct Head {
  Index length = 0;
  HeadRows queries{};
  Index part_bytes = 0;  ///< from a query to its key, and from that to its value
  HeadAnswers answers{};

  [[nodiscard]] Index page_rows(Index top) const { return std::min<Index>(page_tokens, length - top); }
  [[nodiscard]] HeadRows input(InputPart part, Index top) const {
    return {queries[top] + static_cast<Index>(part) * part_bytes, queries.stride};
  }
  /// A head's pieces of the rows lie too far apart for the CPU's own prefetcher.
  [[gnu::always_inline]] void prefetch_page(InputPart part, Index top, Index head_bytes) const {
    if (top < length) input(part, top).prefetch(page_rows(top), head_bytes);
  }
};

class AttentionLayer final : public Layer {
 public:
  AttentionLayer(const Attention& op, std::unique_ptr<PageKernel> kernel, const Context& context)
      : op_(op),
        formats_(context.formats),
        threads_(context.threads()),
        kernel_(std::move(kernel)),
        head_bytes_(op.head_size * size_of(formats_.wide)) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return threads_ * bytes_per_thread(shape);
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    std::vector<std::int32_t> page_table(pages_of(shape));
    std::iota(page_table.begin(), page_table.end(), 0);
    return on_host([this, shape, operands, page_table] {
      host::parallel_ahead(shape.samples * op_.heads, threads_, [&](Index task, Index next) {
        std::byte* share =
            static_cast<std::byte*>(operands.scratch) + host::thread_index() * bytes_per_thread(shape);
        attend(head_of(shape, operands, task), head_of(shape, operands, next),
               {share, page_bytes(), page_table.data()}, share + pages_of(shape) * page_bytes());
      });
      clear_unused_rows(shape, operands, op_.heads * op_.head_size * size_of(formats_.output.type));
    });
  }

 private:
  static Index pages_of(const Shape& shape) { return (shape.longest + page_tokens - 1) / page_tokens; }
  [[nodiscard]] Index page_bytes() const { return 2 * page_tokens * head_bytes_; }

  /// The pages, and then the kernel's scratch.
  [[nodiscard]] std::size_t bytes_per_thread(const Shape& shape) const {
    return aligned(pages_of(shape) * page_bytes() + kernel_->scratch_bytes(page_tokens, shape.longest));
  }

  /// Empty beyond the last task.
  [[nodiscard]] Head head_of(const Shape& shape, const Operands& operands, Index task) const {
    const Index sample = task / op_.heads;
    if (sample >= shape.samples) return {};
    const Index first = operands.starts[sample];
    const Index head = task % op_.heads;
    const Index part_bytes = op_.heads * head_bytes_;
    const Index answer_bytes = op_.head_size * size_of(formats_.output.type);
    return {.length = operands.starts[sample + 1] - first,
            .queries = {static_cast<const std::byte*>(operands.input) + first * 3 * part_bytes +
                            head * head_bytes_,
                        3 * part_bytes},
            .part_bytes = part_bytes,
            .answers = {static_cast<std::byte*>(operands.output) + (first * op_.heads + head) * answer_bytes,
                        op_.heads * answer_bytes, formats_.output}};
  }

  void attend(const Head& head, const Head& next, const HeadPages& pages, std::byte* kernel_scratch) const {
    using enum InputPart;
    head.prefetch_page(queries, 0, head_bytes_);
    for (Index top = 0; top < head.length; top += page_tokens)
      kernel_->store({head.input(keys, top), head.input(values, top), 0, head.page_rows(top)},
                     pages[top / page_tokens]);
    HeadAnswers answers = head.answers;
    for (Index top = 0; top < head.length; top += page_tokens) {
      head.prefetch_page(queries, top + page_tokens, head_bytes_);
      next.prefetch_page(keys, top, head_bytes_);
      next.prefetch_page(values, top, head_bytes_);
      answers.first = head.answers.first + top * answers.row_stride;
      kernel_->attend({.heads = head.input(queries, top),
                       .type = formats_.wide,
                       .rows = head.page_rows(top),
                       .group = 1,
                       .first_seen = head.length,
                       .causal = false},
                      pages, answers, kernel_scratch);
    }
  }

  Attention op_;
  Formats formats_;
  Index threads_;
  std::unique_ptr<PageKernel> kernel_;
  Index head_bytes_;
};

}  // namespace

std::unique_ptr<Layer> load(const Attention& op, const Context& context) {
  auto kernel = find_bf16_kernel(context.formats, op.head_size, op.scale);
  // oneDNN's products use AMX, which our kernel does not.
  if (!kernel || cpu_has(dnnl_cpu_isa_avx512_core_amx)) return load_on_library(op, context);
  return std::make_unique<AttentionLayer>(op, std::move(kernel), context);
}

}  // namespace hpinfer::kernels::cpu

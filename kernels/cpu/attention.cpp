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
      host::parallel_runs(shape.samples * op_.heads, threads_, [&](Index first, Index end) {
        std::byte* share =
            static_cast<std::byte*>(operands.scratch) + host::thread_index() * bytes_per_thread(shape);
        const HeadPages pages{share, page_bytes(), page_table.data()};
        for (Index task = first; task < end; ++task)
          attend(operands, task / op_.heads, task % op_.heads, pages, share + pages_of(shape) * page_bytes());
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

  void attend(const Operands& operands, Index sample, Index head, const HeadPages& pages,
              std::byte* kernel_scratch) const {
    const Index first = operands.starts[sample];
    const Index length = operands.starts[sample + 1] - first;
    enum Part : std::uint8_t { queries, keys, values };
    const auto input = [&](Part part, Index row, Index of_head) {
      const Index place = ((first + row) * 3 + part) * op_.heads + of_head;
      return HeadRows{static_cast<const std::byte*>(operands.input) + place * head_bytes_,
                      3 * op_.heads * head_bytes_};
    };
    const auto rows_from = [&](Index top) { return std::min<Index>(page_tokens, length - top); };
    for (Index top = 0; top < length; top += page_tokens)
      kernel_->store({input(keys, top, head), input(values, top, head), 0, rows_from(top)},
                     pages[top / page_tokens]);

    const Index answer_bytes = op_.head_size * size_of(formats_.output.type);
    for (Index top = 0; top < length; top += page_tokens) {
      // A head's pieces of the rows lie too far apart for the CPU's own prefetcher.
      if (head + 1 < op_.heads)
        for (const Part part : {keys, values})
          input(part, top, head + 1).prefetch(rows_from(top), head_bytes_);
      if (top + page_tokens < length)
        input(queries, top + page_tokens, head).prefetch(rows_from(top + page_tokens), head_bytes_);
      auto* output =
          static_cast<std::byte*>(operands.output) + ((first + top) * op_.heads + head) * answer_bytes;
      kernel_->attend({.heads = input(queries, top, head),
                       .type = formats_.wide,
                       .rows = rows_from(top),
                       .group = 1,
                       .first_seen = length,
                       .causal = false},
                      pages, {output, op_.heads * answer_bytes, formats_.output}, kernel_scratch);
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

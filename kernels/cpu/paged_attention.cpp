// First the new tokens go into the cache, a page to a task. Then a task is a few rows of one sample and one
// KV head. All the query heads of its group take part, so that each page is read once for all of them.
#include <algorithm>
#include <utility>

#include "kernels/cpu/layers.hpp"
#include "kernels/cpu/page_kernel.hpp"
#include "kernels/cpu/vector_math.hpp"
#include "kernels/cpu/vector_rotation.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

using Index = std::int64_t;

HPINFER_VECTOR_CLONES void norm_head(float* head, std::span<const float> gain, float epsilon) {
  const float scale = inverse_root_mean_square(head, gain.size(), epsilon);
#pragma omp simd
  for (std::size_t i = 0; i < gain.size(); ++i) head[i] *= scale * gain[i];
}

std::unique_ptr<PageKernel> best_page_kernel(const PagedAttention& op, const Formats& formats) {
  auto kernel = find_bf16_kernel(formats, op.head_size, op.scale);
  return kernel ? std::move(kernel) : make_widening_kernel(formats.wide, op.head_size, op.scale);
}

/// Consecutive rows of one sample.
struct Block {
  const std::int32_t* pages;  ///< the sample's
  Index first_row;
  Index rows;
  Index past;  ///< the tokens before its first row
};

/// One thread's share of the scratch.
struct Workspace {
  float* floats;    ///< turned keys or queries
  std::byte* wide;  ///< the same in the wide type
  std::byte* kernel_scratch;
};

class PagedAttentionLayer final : public host::LoopLayer {
 public:
  PagedAttentionLayer(PagedAttention op, const Context& context)
      : op_(std::move(op)),
        formats_(context.formats),
        threads_(context.threads()),
        kernel_(best_page_kernel(op_, formats_)),
        bf16_turn_(formats_.wide == DataType::bf16 && !op_.head_norm.applies()
                       ? find_bf16_turn(op_.rotary, op_.head_size)
                       : nullptr),
        group_(op_.heads / op_.kv_heads),
        block_rows_(std::max<Index>(1, kernel_->best_queries() / group_)),
        head_bytes_(op_.head_size * size_of(formats_.wide)),
        floats_bytes_(aligned(std::max<Index>(block_rows_ * group_, page_tokens * op_.kv_heads) *
                              op_.head_size * sizeof(float))),
        workspace_bytes_(2 * floats_bytes_ + aligned(kernel_->scratch_bytes(
                                                 block_rows_ * group_, op_.pages_per_sample * page_tokens))),
        query_gain_(read_weights(op_.head_norm.query_gain)),
        key_gain_(read_weights(op_.head_norm.key_gain)) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return threads_ * workspace_bytes_ + shape.rows * turns_per_row() * sizeof(float);
  }

 private:
  [[nodiscard]] Workspace workspace(const Operands& operands) const {
    std::byte* share = static_cast<std::byte*>(operands.scratch) + host::thread_index() * workspace_bytes_;
    return {reinterpret_cast<float*>(share), share + floats_bytes_, share + 2 * floats_bytes_};
  }

  [[nodiscard]] Index turns_per_row() const { return 2 * std::ssize(op_.rotary.frequencies); }

  /// The rows' cosines and sines lie in the scratch, after the workspaces.
  [[nodiscard]] float* turns_of(const Operands& operands, Index row) const {
    void* first = static_cast<std::byte*>(operands.scratch) + threads_ * workspace_bytes_;
    return static_cast<float*>(first) + row * turns_per_row();
  }

  /// Each sample's rows, cut where its tokens reach a multiple of `step`.
  [[nodiscard]] std::vector<Block> blocks_of(const Shape& shape, const Operands& operands, Index step) const {
    std::vector<Block> blocks;
    for (Index sample = 0; sample < shape.samples; ++sample) {
      const Index start = operands.starts[sample];
      const Index end = operands.starts[sample + 1];
      for (Index row = start; row < end; row += blocks.back().rows) {
        const Index past = operands.past[sample] + row - start;
        blocks.push_back({operands.pages + sample * op_.pages_per_sample, row,
                          std::min(step - past % step, end - row), past});
      }
    }
    return blocks;
  }

  /// `head` counts through the queries, keys and values.
  [[nodiscard]] HeadRows input_of(const Operands& operands, const Block& block, Index head) const {
    const Index row_bytes = (op_.heads + 2 * op_.kv_heads) * head_bytes_;
    return {static_cast<const std::byte*>(operands.input) + block.first_row * row_bytes + head * head_bytes_,
            row_bytes};
  }

  [[nodiscard]] HeadPages pages_of(const Operands& operands, const Block& block, Index kv_head) const {
    const Index part_bytes = 2 * page_tokens * head_bytes_;
    return {static_cast<std::byte*>(operands.cache) + kv_head * part_bytes, op_.kv_heads * part_bytes,
            block.pages};
  }

  /// Norms and turns `heads` heads of each row, and leaves them end to end: in `work.wide` if there is a
  /// `bf16_turn_`, and else in `work.floats`.
  void turn(const Operands& operands, const Block& block, Index first_head, Index heads,
            const Workspace& work) const {
    const HeadRows input = input_of(operands, block, first_head);
    const std::vector<float>& gain = first_head < op_.heads ? query_gain_ : key_gain_;
    const std::size_t size = heads * op_.head_size;
    for (Index row = 0; row < block.rows; ++row) {
      const float* turns = turns_of(operands, block.first_row + row);
      if (bf16_turn_ != nullptr) {
        bf16_turn_(turns, {reinterpret_cast<const std::uint16_t*>(input[row]), size}, op_.head_size,
                   reinterpret_cast<std::uint16_t*>(work.wide) + row * size);
        continue;
      }
      const std::span values(work.floats + row * size, size);
      widen(input[row], formats_.wide, values);
      if (op_.head_norm.applies())
        for (Index head = 0; head < heads; ++head)
          norm_head(&values[head * op_.head_size], gain, op_.head_norm.epsilon);
      turn_heads(op_.rotary, turns, values, op_.head_size);
    }
  }

  /// Finds the turns of a block that lies within one page, and adds its keys and values to the cache.
  void append(const Operands& operands, const Block& block) const {
    const Workspace work = workspace(operands);
    for (Index row = 0; row < block.rows; ++row)
      find_turns(op_.rotary, block.past + row, turns_of(operands, block.first_row + row));
    turn(operands, block, op_.heads, op_.kv_heads, work);
    if (bf16_turn_ == nullptr)
      narrow(std::span(work.floats, block.rows * op_.kv_heads * op_.head_size), formats_.wide, work.wide);
    for (Index head = 0; head < op_.kv_heads; ++head)
      kernel_->store({.keys = {work.wide + head * head_bytes_, op_.kv_heads * head_bytes_},
                      .values = input_of(operands, block, op_.heads + op_.kv_heads + head),
                      .place = block.past % page_tokens,
                      .count = block.rows},
                     pages_of(operands, block, head)[block.past / page_tokens]);
  }

  /// A KV head's blocks follow one another while its pages are in the CPU's cache, and the longest go first.
  void attend(const Operands& operands, std::span<const Block> blocks, Index task, Index next_task) const {
    const Index count = std::ssize(blocks);
    const Block& block = blocks[count - 1 - task % count];
    const Index kv_head = task / count;
    const Workspace work = workspace(operands);
    turn(operands, block, kv_head * group_, group_, work);
    if (next_task < count * op_.kv_heads) {
      const Block& next = blocks[count - 1 - next_task % count];
      input_of(operands, next, next_task / count * group_).prefetch(next.rows, group_ * head_bytes_);
    }
    const DataType type = bf16_turn_ != nullptr ? DataType::bf16 : DataType::fp32;
    const std::byte* heads = bf16_turn_ != nullptr ? work.wide : reinterpret_cast<std::byte*>(work.floats);
    const Queries queries{.heads = {heads, static_cast<Index>(op_.head_size * size_of(type))},
                          .type = type,
                          .rows = block.rows,
                          .group = group_,
                          .first_seen = block.past + 1,
                          .causal = true};
    const Index answer_bytes = op_.head_size * size_of(formats_.output.type);
    auto* output = static_cast<std::byte*>(operands.output) +
                   (block.first_row * op_.heads + kv_head * group_) * answer_bytes;
    kernel_->attend(queries, pages_of(operands, block, kv_head),
                    {output, op_.heads * answer_bytes, formats_.output}, work.kernel_scratch);
  }

  void run(const Shape& shape, const Operands& operands) const override {
    const std::vector<Block> new_pages = blocks_of(shape, operands, page_tokens);
    host::parallel_rows(std::ssize(new_pages), page_tokens * op_.kv_heads * op_.head_size,
                        [&](Index page) { append(operands, new_pages[page]); });
    const std::vector<Block> blocks = blocks_of(shape, operands, block_rows_);
    host::parallel_ahead(std::ssize(blocks) * op_.kv_heads, threads_,
                         [&](Index task, Index next) { attend(operands, blocks, task, next); });
    clear_unused_rows(shape, operands, op_.heads * op_.head_size * size_of(formats_.output.type));
  }

  PagedAttention op_;
  Formats formats_;
  Index threads_;
  std::unique_ptr<PageKernel> kernel_;
  Bf16Turn bf16_turn_;  ///< may be null
  Index group_;         ///< query heads to a KV head
  Index block_rows_;
  Index head_bytes_;
  std::size_t floats_bytes_;  ///< of `Workspace::floats`, and at most of `wide`
  std::size_t workspace_bytes_;
  std::vector<float> query_gain_;
  std::vector<float> key_gain_;
};

}  // namespace

std::unique_ptr<Layer> load(const PagedAttention& op, const Context& context) {
  return std::make_unique<PagedAttentionLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

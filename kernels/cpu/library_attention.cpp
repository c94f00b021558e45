// Attention from oneDNN's products and softmax. Each thread takes one head of one sequence at a time, so that
// its scores stay in the cache. The rows that a bucket leaves unused cost nothing.
#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "kernels/conversion.hpp"
#include "kernels/cpu/primitive.hpp"
#include "kernels/host/host_device.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

/// oneDNN compiles a kernel for each size. Lengths go up to a whole vector of scores, which leaves few
/// enough sizes to compile them all beforehand.
constexpr std::size_t length_step = 16;

constexpr std::size_t steps_in(std::size_t length) { return (length + length_step - 1) / length_step; }

/// A primitive that runs on one thread.
class Step {
 public:
  explicit Step(const dnnl::primitive_desc& plan) : plan_(plan), primitive_(plan) {}

  [[nodiscard]] std::size_t scratch_bytes() const { return plan_.scratchpad_desc().get_size(); }

  [[nodiscard]] std::function<void()> bind(const void* input, const void* weights, void* output,
                                           void* scratch) const {
    Arguments arguments{{DNNL_ARG_SRC, view(plan_.src_desc(), input)},
                        {DNNL_ARG_DST, view(plan_.dst_desc(), output)},
                        {DNNL_ARG_SCRATCHPAD, view(plan_.scratchpad_desc(), scratch)}};
    if (weights != nullptr) arguments[DNNL_ARG_WEIGHTS] = view(plan_.weights_desc(), weights);
    return execution(primitive_, std::move(arguments));
  }

 private:
  dnnl::primitive_desc plan_;
  dnnl::primitive primitive_;
};

/// One head, for the sequences that round up to one length.
struct HeadPlan {
  Step score;
  Step softmax;
  Step mix;
  std::size_t length;
  std::size_t row_bytes;
  std::size_t head_bytes;   ///< of the queries, and likewise of the keys and of the values
  std::size_t score_bytes;  ///< of the scores in fp32; at most of the probabilities, and of the answer

  [[nodiscard]] std::size_t scratch_bytes() const {
    return 3 * head_bytes + 2 * score_bytes +
           aligned(std::max({score.scratch_bytes(), softmax.scratch_bytes(), mix.scratch_bytes()}));
  }
};

HeadPlan plan_head(const Attention& op, const Formats& formats, std::int64_t length) {
  const DataType precision = formats.wide;
  const host::ThreadCount threads(1);
  const Layout head = layout({length, op.head_size}, precision, Tag::ab);
  const Layout transposed = layout({op.head_size, length}, precision, Tag::ba);
  const Layout scores = layout({length, length}, DataType::fp32, Tag::ab);
  const Layout probabilities = layout({length, length}, precision, Tag::ab);
  dnnl::post_ops scale;
  scale.append_eltwise(dnnl::algorithm::eltwise_linear, op.scale, 0);
  // oneDNN has no fast product from 16 bits to 8.
  const Layout answer =
      layout({length, op.head_size}, formats.output.narrow() ? DataType::fp32 : precision, Tag::ab);
  return {.score = Step(dnnl::matmul::primitive_desc(engine(), head, transposed, scores, attributes(scale))),
          .softmax = Step(dnnl::softmax_forward::primitive_desc(engine(), dnnl::prop_kind::forward_inference,
                                                                dnnl::algorithm::softmax_accurate, scores,
                                                                probabilities, 1, attributes())),
          .mix = Step(dnnl::matmul::primitive_desc(engine(), probabilities, head, answer, attributes())),
          .length = static_cast<std::size_t>(length),
          .row_bytes = op.head_size * size_of(precision),
          .head_bytes = aligned(head.get_size()),
          .score_bytes = aligned(std::max(scores.get_size(), answer.get_size()))};
}

/// A plan bound to one thread's share of the scratch, which starts with the queries, keys and values.
class HeadWorker {
 public:
  HeadWorker(const HeadPlan& plan, std::byte* scratch)
      : plan_(&plan), parts_(scratch), scores_(reinterpret_cast<float*>(part(3))) {
    std::byte* probabilities = part(3) + plan.score_bytes;
    std::byte* spare = probabilities + plan.score_bytes;
    score_ = plan.score.bind(part(0), part(1), scores_, spare);
    softmax_ = plan.softmax.bind(scores_, nullptr, probabilities, spare);
    mix_ = plan.mix.bind(probabilities, part(2), scores_, spare);
  }

  [[nodiscard]] bool follows(const HeadPlan& plan) const { return plan_ == &plan; }

  /// `input` and `output` are at the head's place in the sequence's first row.
  void attend(std::size_t length, const std::byte* input, std::byte* output, std::size_t heads,
              const Format& format, std::size_t head_size) const {
    const std::size_t size = plan_->row_bytes;
    const std::size_t answer_size = head_size * size_of(format.type);
    for (std::size_t index = 0; index < 3; ++index) {
      for (std::size_t row = 0; row < length; ++row)
        std::memcpy(part(index) + row * size, input + (row * 3 + index) * heads * size, size);
      std::fill(part(index) + length * size, part(index + 1), std::byte{0});
    }
    score_();
    for (std::size_t row = 0; row < length; ++row)
      std::fill(scores_ + row * plan_->length + length, scores_ + (row + 1) * plan_->length,
                std::numeric_limits<float>::lowest());
    softmax_();
    mix_();
    for (std::size_t row = 0; row < length; ++row) {
      std::byte* const to = output + row * heads * answer_size;
      if (format.narrow())
        narrow({scores_ + row * head_size, head_size}, format, to);
      else
        std::memcpy(to, part(3) + row * size, size);
    }
  }

 private:
  [[nodiscard]] std::byte* part(std::size_t index) const { return parts_ + index * plan_->head_bytes; }

  const HeadPlan* plan_;
  std::byte* parts_;
  float* scores_;
  std::function<void()> score_;
  std::function<void()> softmax_;
  std::function<void()> mix_;  ///< puts the answer in place of the scores
};

class LibraryAttentionLayer final : public Layer {
 public:
  LibraryAttentionLayer(const Attention& op, const Context& context)
      : op_(op),
        context_(context),
        row_bytes_(op.heads * op.head_size * size_of(context.formats.output.type)) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return context_.threads() * bytes_per_thread(plans_for(shape));
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    return on_host([this, shape, operands, plans = plans_for(shape)] { run(shape, operands, plans); });
  }

 private:
  /// By length, from one step up.
  using Plans = std::vector<std::shared_ptr<const HeadPlan>>;

  Plans plans_for(const Shape& shape) const {
    const std::size_t count = steps_in(shape.longest);
    while (plans_.size() < count)
      plans_.push_back(
          std::make_shared<HeadPlan>(plan_head(op_, context_.formats, (plans_.size() + 1) * length_step)));
    return {plans_.begin(), plans_.begin() + count};
  }

  static std::size_t bytes_per_thread(const Plans& plans) {
    std::size_t most = 0;
    for (const auto& plan : plans) most = std::max(most, plan->scratch_bytes());
    return most;
  }

  void run(const Shape& shape, const Operands& operands, const Plans& plans) const {
    const auto* input = static_cast<const std::byte*>(operands.input);
    auto* output = static_cast<std::byte*>(operands.output);
    const std::size_t share = bytes_per_thread(plans);
    std::vector<std::optional<HeadWorker>> workers(context_.threads());
    host::parallel_for(shape.samples * op_.heads, [&](std::int64_t task) {
      const std::int64_t sample = task / op_.heads;
      const std::size_t first = operands.starts[sample];
      const std::size_t length = operands.starts[sample + 1] - first;
      if (length == 0) return;
      const HeadPlan& plan = *plans.at(steps_in(length) - 1);
      const int thread = host::thread_index();
      // Binding takes as long as a short sequence's sums, so it lasts from one head to the next.
      auto& worker = workers[thread];
      if (!worker || !worker->follows(plan))
        worker.emplace(plan, static_cast<std::byte*>(operands.scratch) + thread * share);
      const std::size_t head = task % op_.heads;
      worker->attend(length, input + (first * 3 * op_.heads + head) * plan.row_bytes,
                     output + first * row_bytes_ + head * row_bytes_ / op_.heads, op_.heads,
                     context_.formats.output, op_.head_size);
    });
    clear_unused_rows(shape, operands, row_bytes_);
  }

  Attention op_;
  Context context_;
  std::size_t row_bytes_;  ///< of the output
  mutable Plans plans_;    ///< grows as longer shapes are asked about
};

}  // namespace

std::unique_ptr<Layer> load_on_library(const Attention& op, const Context& context) {
  return std::make_unique<LibraryAttentionLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

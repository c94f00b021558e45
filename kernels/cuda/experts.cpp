// Experts: its weights, its steps, and how the plans of its two products are checked.
#include <functional>
#include <optional>
#include <stdexcept>
#include <vector>

#include "kernels/cuda/context.hpp"
#include "kernels/cuda/expert_kernels.hpp"
#include "kernels/cuda/grouped_plans.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Makes a product's input from dispatch rows.
using Prelude = std::function<void(const Arguments&, Stream&)>;

/// Tries the plans of a product on rows of its own. It draws them only once it is given a plan.
class GroupedTimer final : public PlanTimer {
 public:
  GroupedTimer(const GroupedProblem& problem, const Arguments& arguments, Prelude prelude, Context& context,
               Stream& stream)
      : problem_(problem),
        arguments_(arguments),
        prelude_(std::move(prelude)),
        context_(context),
        stream_(stream) {}

  void verify(const KernelPlan& plan) override { timer().verify(plan); }
  double seconds(const KernelPlan& plan) override { return timer().seconds(plan); }

 private:
  GpuPlanTimer& timer() {
    if (!timer_) timer_.emplace(begin_trial(), context_.instruments, stream_);
    return *timer_;
  }

  Trial begin_trial() {
    const ExpertsScratch scratch(problem_, arguments_.operands.scratch);
    Arguments drawn = arguments_;
    drawn.operands.input = scratch.results;
    drawn.operands.tally = scratch.trial_tally;
    draw_trial_rows(problem_, scratch.results, stream_);
    prelude_(drawn, stream_);
    int picks = 0;
    stream_.copy(&picks, scratch.starts + problem_.experts, sizeof(picks));
    stream_.synchronize();
    const GroupedProduct product(problem_, drawn);
    const std::size_t bytes_read =
        std::min(picks, problem_.experts) * problem_.weights_of_one() * size_of(problem_.type);
    return {.timed = drawn,
            .checked = drawn,
            .output = {product.output, problem_.wide, std::int64_t{picks} * problem_.out_columns()},
            .precision = problem_.type,
            .expect = std::bind_front(multiply_at_spots, product, picks),
            .timed_weights = context_.cold_weights(problem_.type, problem_.weights(), bytes_read)};
  }

  GroupedProblem problem_;
  Arguments arguments_;
  Prelude prelude_;
  Context& context_;
  Stream& stream_;
  std::optional<GpuPlanTimer> timer_;
};

/// In the order that `GroupedProblem` gives.
std::vector<Uploader::Part> tensors_of(const Experts& op) {
  const std::int64_t count = std::int64_t{op.width} * op.inner_width;
  std::vector<Uploader::Part> parts;
  parts.reserve(2 * op.experts.size());
  for (const Expert& expert : op.experts) parts.push_back({&expert.gate_up, 2 * count, 2 * op.inner_width});
  for (const Expert& expert : op.experts) parts.push_back({&expert.down, count, op.width});
  return parts;
}

std::vector<float> first_of_each(const std::vector<Uploader::Part>& tensors,
                                 const std::vector<float>& by_row) {
  std::vector<float> firsts;
  for (std::size_t row = 0; const Uploader::Part& tensor : tensors) {
    firsts.push_back(by_row[row]);
    row += tensor.rows;
  }
  return firsts;
}

/// From dispatch rows to the input of down.
void sort_and_gate(const ExpertsProblem& problem, const ExpertShare& share, const KernelPlan& gate_up,
                   const Arguments& arguments, Stream& stream) {
  sort_picks(problem, share, arguments.operands, stream);
  gate_up(arguments, stream);
  if (is_8_bit(problem.type)) round_inner_rows(problem, arguments.operands.scratch, stream);
}

class ExpertsLayer final : public Layer {
 public:
  ExpertsLayer(const Experts& op, const Formats& formats, Context& context)
      : op_(op), formats_(formats), context_(context) {
    const DataType type = formats.input.type;
    const std::vector<Uploader::Part> tensors = tensors_of(op);
    if (is_8_bit(type)) {
      const auto [elements, scales] = context.uploader.upload_scaled(tensors, type);
      weights_ = elements;
      scales_ = context.uploader.upload(type == DataType::fp8 ? first_of_each(tensors, scales) : scales);
    } else {
      weights_ = context.uploader.upload(tensors, type);
    }
    std::vector<std::uint32_t> marks(op.experts.size());
    std::ranges::transform(op.experts, marks.begin(), mark_of);
    marks_ = context.uploader.upload(marks);
    context.weights[{type, problem({}).weights()}].emplace_back(weights_);
  }

  std::size_t scratch_bytes(const Shape& shape) const override {
    const ExpertsProblem p = problem(shape);
    const ExpertsScratch scratch(p, nullptr);
    return asks_cudnn({p, Projection::gate_up}, context_) ? scratch.bytes_with_library : scratch.bytes;
  }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    const ExpertsProblem p = problem(shape);
    const Arguments arguments{.shape = shape,
                              .operands = operands,
                              .weight = weights_->data(),
                              .scales = {.sums = scales_ ? scales_->as<float>() : nullptr}};
    const auto choose = [&](Projection projection, Prelude prelude) {
      const GroupedProblem product{p, projection};
      GroupedTimer timer(product, arguments, std::move(prelude), context_, stream);
      return context_.tuner.choose(product.key(), grouped_tiers(product, context_), timer);
    };
    const KernelPlan gate_up = choose(Projection::gate_up, [&](const Arguments& drawn, Stream& on) {
      sort_picks(p, {}, drawn.operands, on);
    });
    const KernelPlan down =
        choose(Projection::down, std::bind_front(sort_and_gate, p, ExpertShare{}, gate_up));
    const int own_rows = shape.rows / op_.ranks;
    const ExpertShare share{op_.first_expert, op_.rank * own_rows, own_rows};
    return [=, marks = marks_->as<std::uint32_t>()](Stream& on) {
      sort_and_gate(p, share, gate_up, arguments, on);
      down(arguments, on);
      combine_results(p, marks, operands, on);
    };
  }

 private:
  [[nodiscard]] ExpertsProblem problem(const Shape& shape) const {
    ExpertsProblem result = problem_of(op_, formats_, shape);
    result.processors = context_.processors;
    return result;
  }

  Experts op_;
  Formats formats_;
  Context& context_;
  SharedBuffer weights_;
  SharedBuffer scales_;  ///< in 8 bits
  SharedBuffer marks_;
};

}  // namespace

std::unique_ptr<Layer> load_layer(const Experts& op, const Formats& formats, Context& context) {
  for (const int width : {op.width, op.inner_width})
    require_routable(width, static_cast<int>(op.experts.size()), op.top_k);
  if (formats.input.type == DataType::uint8)
    throw std::invalid_argument("dispatch rows have signed elements");
  return std::make_unique<ExpertsLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda

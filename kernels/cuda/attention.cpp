// Attention: cuDNN's plans against our own kernels, the plainer of which checks them all.
#include <algorithm>
#include <numbers>

#include "kernels/cuda/attention_kernels.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/flash.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// What a plan could get wrong only now and then: long sequences, lengths that fit no tile, a length
/// of 1, unused samples and unused rows. The batch at hand need have none of them.
std::vector<std::int32_t> awkward_starts(const Shape& shape) {
  const int used = shape.samples - (shape.samples + 2) / 4;
  std::vector<std::int32_t> starts{0};
  for (int sample = 0; sample < shape.samples; ++sample) {
    const int wanted = sample == 2 ? 1 : shape.longest - sample * 149 % shape.longest;
    const int room = (shape.rows - starts.back() + 1) / 2;
    starts.push_back(starts.back() + (sample < used ? std::min(wanted, room) : 0));
  }
  return starts;
}

/// The scratch holds the workspace, the `RaggedIndex`, the `awkward_starts` and, in 8 bits, a wide output.
std::size_t starts_offset(const Shape& shape) { return RaggedIndex::scratch_bytes(shape.samples); }
std::size_t wide_offset(const Shape& shape) {
  return starts_offset(shape) + aligned((shape.samples + 1) * sizeof(std::int32_t));
}

Arguments with_wide_output(Arguments arguments, const AttentionProblem& problem) {
  if (is_8_bit(problem.output_type))
    arguments.operands.output =
        static_cast<std::byte*>(arguments.operands.scratch) + wide_offset(arguments.shape);
  return arguments;
}

/// Has `index_sequences` run before a plan that writes a wide output, and any rounding after it.
Candidate completed(Candidate candidate, const AttentionProblem& problem) {
  candidate.build = [build = candidate.build, problem]() -> KernelPlan {
    return [attend = build(), problem](const Arguments& arguments, Stream& stream) {
      const Arguments wide = with_wide_output(arguments, problem);
      index_sequences(problem, wide, stream);
      attend(wide, stream);
      if (!is_8_bit(problem.output_type)) return;
      round_halves(wide.operands.output, arguments.scales.output_factor,
                   {arguments.operands.output, problem.output_type,
                    std::int64_t{arguments.shape.rows} * problem.width()},
                   stream);
    };
  };
  return candidate;
}

Candidate plain_candidate(const AttentionProblem& problem) {
  const auto build = [problem]() -> KernelPlan { return std::bind_front(attend_in_tiles, problem); };
  return completed({"own tiles", build}, problem);
}

Candidate flash_candidate(const AttentionProblem& p, int strips) {
  const auto plan = [p, strips](const Arguments& arguments, Stream& stream) {
    Formats formats(p.type);
    formats.output = {p.output_type, 1 / arguments.scales.output_factor};
    attend_flash({.type = p.type,
                  .heads = p.heads,
                  .kv_heads = p.heads,
                  .head_size = p.head_size,
                  .log2_scale = p.scale * std::numbers::log2e_v<float>,
                  .shape = arguments.shape,
                  .operands = arguments.operands,
                  .output = Output::of(formats, arguments.operands),
                  .strips = strips},
                 stream);
  };
  return {"own flash, strips " + std::to_string(strips), [plan] { return KernelPlan(plan); }};
}

std::vector<Tier> attention_tiers(const AttentionProblem& problem, Context& context) {
  const Tier plain = [problem] { return Candidates{plain_candidate(problem)}; };
  if (problem.type == DataType::fp32 || problem.head_size % 8 != 0 ||
      context.device->info().compute_capability < 80)
    return {plain};
  const Tier cudnn = [problem, &context] {
    // Part-filled batches have sequences of length 0, which earlier versions do not promise to handle.
    if (context.cudnn->version() < Version{9, 25, 0}) return Candidates{};
    Candidates candidates = context.cudnn->attention(problem);
    for (auto& candidate : candidates) candidate = completed(candidate, problem);
    return candidates;
  };
  const Tier flash = [problem] {
    if (!has_flash(problem.type, problem.head_size, false)) return Candidates{};
    return Candidates{flash_candidate(problem, 1), flash_candidate(problem, 2)};
  };
  return {merged({flash, unless_disabled(Feature::cudnn_attention, cudnn)}), plain};
}

class AttentionLayer final : public Layer {
 public:
  AttentionLayer(const Attention& op, const Formats& formats, Context& context)
      : op_(op), formats_(formats), context_(context) {}

  std::size_t scratch_bytes(const Shape& shape) const override {
    const std::size_t outputs = std::int64_t{shape.rows} * op_.heads * op_.head_size;
    return wide_offset(shape) + (formats_.output.narrow() ? outputs * size_of(formats_.wide) : 0);
  }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    AttentionProblem problem = problem_of(op_, formats_, shape);
    problem.processors = context_.processors;
    const Arguments arguments{
        .shape = shape, .operands = operands, .scales = {.output_factor = 1 / formats_.output.scale}};
    GpuPlanTimer timer(trial(problem, arguments), context_.instruments, stream);
    const std::string key = problem.key() + " rows " + std::to_string(shape.rows);
    const KernelPlan plan = context_.tuner.choose(key, attention_tiers(problem, context_), timer);
    return [plan, arguments](Stream& on) { plan(arguments, on); };
  }

 private:
  static Trial trial(const AttentionProblem& problem, const Arguments& arguments) {
    void* starts = static_cast<std::byte*>(arguments.operands.scratch) + starts_offset(arguments.shape);
    Arguments checked = arguments;
    checked.operands.starts = static_cast<const std::int32_t*>(starts);
    const std::int64_t outputs = std::int64_t{arguments.shape.rows} * problem.width();
    const auto expect = [=, awkward = awkward_starts(arguments.shape)](float* values, Stream& stream) {
      stream.copy(starts, awkward.data(), awkward.size() * sizeof(std::int32_t));
      plain_candidate(problem).build()(checked, stream);
      sample_spots({with_wide_output(checked, problem).operands.output, problem.type, outputs}, values,
                   stream, arguments.scales.output_factor);
    };
    return {.timed = arguments,
            .checked = checked,
            .output = {arguments.operands.output, problem.output_type, outputs},
            .precision = problem.type,
            .expect = expect};
  }

  Attention op_;
  Formats formats_;
  Context& context_;
};

}  // namespace

std::unique_ptr<Layer> load_layer(const Attention& op, const Formats& formats, Context& context) {
  if (formats.input.narrow()) throw std::invalid_argument("the CUDA backend has no attention in fp8");
  return std::make_unique<AttentionLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda

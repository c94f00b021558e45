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

/// The scratch holds the workspace, the `RaggedIndex`, the `awkward_starts` and, for tensors in 8 bits, a
/// wide output and then a wide input.
std::size_t starts_offset(const Shape& shape) { return RaggedIndex::scratch_bytes(shape.samples); }
std::size_t wide_offset(const Shape& shape) {
  return starts_offset(shape) + aligned((shape.samples + 1) * sizeof(std::int32_t));
}
std::size_t wide_output_bytes(const Shape& shape, int width) {
  return aligned(std::int64_t{shape.rows} * width * size_of(DataType::fp16));
}

/// Whether a library's plan, or the plain one, writes another type than the op's output has.
bool rounds_afterwards(const AttentionProblem& problem) { return problem.output_type != problem.type; }

Arguments with_wide_output(Arguments arguments, const AttentionProblem& problem) {
  if (rounds_afterwards(problem))
    arguments.operands.output =
        static_cast<std::byte*>(arguments.operands.scratch) + wide_offset(arguments.shape);
  return arguments;
}

/// Has `index_sequences` run before a plan that writes the type that it reads, and any rounding after it.
Candidate completed(Candidate candidate, const AttentionProblem& problem) {
  candidate.build = [build = candidate.build, problem]() -> KernelPlan {
    return [attend = build(), problem](const Arguments& arguments, Stream& stream) {
      const Arguments wide = with_wide_output(arguments, problem);
      index_sequences(problem, wide, stream);
      attend(wide, stream);
      if (!rounds_afterwards(problem)) return;
      round_halves(wide.operands.output, arguments.scales.output_factor,
                   {arguments.operands.output, problem.output_type,
                    std::int64_t{arguments.shape.rows} * problem.width()},
                   stream);
    };
  };
  return candidate;
}

AttentionProblem in_fp16(AttentionProblem problem) {
  problem.type = DataType::fp16;
  return problem;
}

/// Has a problem's fp8 input widened for a plan of `in_fp16(problem)`.
Candidate widened(const Candidate& candidate, const AttentionProblem& problem) {
  const auto build = [build = candidate.build, width = problem.width()]() -> KernelPlan {
    return [attend = build(), width](Arguments arguments, Stream& stream) {
      const Shape& shape = arguments.shape;
      Operands& operands = arguments.operands;
      void* wide =
          static_cast<std::byte*>(operands.scratch) + wide_offset(shape) + wide_output_bytes(shape, width);
      widen_fp8(operands.input, arguments.scales.shared_sum,
                {wide, DataType::fp16, std::int64_t{3} * shape.rows * width}, stream);
      operands.input = wide;
      attend(arguments, stream);
    };
  };
  return {"widened for " + candidate.name, build};
}

Candidate plain_candidate(const AttentionProblem& problem) {
  const AttentionProblem wide = is_8_bit(problem.type) ? in_fp16(problem) : problem;
  const auto build = [wide]() -> KernelPlan { return std::bind_front(attend_in_tiles, wide); };
  const Candidate plain = completed({"own tiles", build}, wide);
  return is_8_bit(problem.type) ? widened(plain, problem) : plain;
}

Flash flash_of(const AttentionProblem& p, const Arguments& arguments, int strips) {
  Formats formats(p.type);
  formats.output = {p.output_type, 1 / arguments.scales.output_factor};
  const float input_scale = is_8_bit(p.type) ? arguments.scales.shared_sum : 1;
  return {.type = p.type,
          .heads = p.heads,
          .kv_heads = p.heads,
          .head_size = p.head_size,
          .log2_scale = p.scale * std::numbers::log2e_v<float> * input_scale * input_scale,
          .shape = arguments.shape,
          .operands = arguments.operands,
          .output = Output::of(formats, arguments.operands),
          .strips = strips,
          .value_scale = input_scale};
}

Candidates flash_candidates(const std::string& name, const AttentionProblem& problem,
                            const std::function<void(const Flash&, Stream&)>& attend) {
  Candidates candidates;
  for (const int strips : {1, 2}) {
    const KernelPlan plan = [=](const Arguments& arguments, Stream& stream) {
      attend(flash_of(problem, arguments, strips), stream);
    };
    candidates.push_back(ready_plan(name + ", strips " + std::to_string(strips), plan));
  }
  return candidates;
}

Tier cudnn_attention_tier(const AttentionProblem& problem, Context& context) {
  return unless_disabled(Feature::cudnn_attention, [problem, &context] {
    // Part-filled batches have sequences of length 0, which earlier versions do not promise to handle.
    if (context.cudnn->version() < Version{9, 25, 0}) return Candidates{};
    Candidates candidates = context.cudnn->attention(problem);
    for (auto& candidate : candidates) candidate = completed(candidate, problem);
    return candidates;
  });
}

Tier wide_attention_tier(const AttentionProblem& problem, Context& context) {
  const Tier flash = [problem] {
    if (!has_flash(problem.type, problem.head_size, false)) return Candidates{};
    return flash_candidates("own flash", problem, attend_flash);
  };
  return merged({flash, cudnn_attention_tier(problem, context)});
}

Tier fp8_attention_tier(const AttentionProblem& problem, Context& context) {
  const Tier own = [problem, is_hopper = context.device->info().compute_capability == 90] {
    if (problem.head_size != fp8_flash_head) return Candidates{};
    return is_hopper ? flash_candidates("own fp8 warpgroup flash", problem, attend_fp8_by_warpgroups)
                     : flash_candidates("own fp8 flash", problem, attend_fp8_by_warps);
  };
  const Tier wide = [problem, tier = wide_attention_tier(in_fp16(problem), context)] {
    Candidates candidates = tier();
    for (auto& candidate : candidates) candidate = widened(candidate, problem);
    return candidates;
  };
  return merged({unless_disabled(Feature::flash, if_enabled(UnprovenKernel::fp8_flash, own)),
                 cudnn_attention_tier(problem, context), wide});
}

std::vector<Tier> attention_tiers(const AttentionProblem& problem, Context& context) {
  const Tier plain = [problem] { return Candidates{plain_candidate(problem)}; };
  if (problem.type == DataType::fp32 || problem.head_size % 8 != 0 ||
      context.device->info().compute_capability < 80)
    return {plain};
  if (is_8_bit(problem.type)) return {fp8_attention_tier(problem, context), plain};
  return {wide_attention_tier(problem, context), plain};
}

class AttentionLayer final : public Layer {
 public:
  AttentionLayer(const Attention& op, const Formats& formats, Context& context)
      : op_(op), formats_(formats), context_(context), scales_{.output_factor = 1 / formats.output.scale} {
    if (!formats.input.narrow()) return;
    device_scales_ = context.uploader.upload(std::vector{formats.input.scale, scales_.output_factor});
    scales_.sums = device_scales_->as<float>();
    scales_.shared_sum = formats.input.scale;
  }

  std::size_t scratch_bytes(const Shape& shape) const override {
    const int wide_tensors = (formats_.output.narrow() ? 1 : 0) + (formats_.input.narrow() ? 3 : 0);
    return wide_offset(shape) + wide_tensors * wide_output_bytes(shape, op_.heads * op_.head_size);
  }

  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    AttentionProblem problem = problem_of(op_, formats_, shape);
    problem.processors = context_.processors;
    const Arguments arguments{.shape = shape, .operands = operands, .scales = scales_};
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
                   stream, rounds_afterwards(problem) ? arguments.scales.output_factor : 1);
    };
    // Rounding the softmax's weights to fp8 moves the outputs by a few percent overall, and some by far more.
    const auto overall_tolerance = is_8_bit(problem.type) ? std::optional(0.08) : std::nullopt;
    return {.timed = arguments,
            .checked = checked,
            .output = {arguments.operands.output, problem.output_type, outputs},
            .precision = problem.type,
            .expect = expect,
            .overall_tolerance = overall_tolerance};
  }

  Attention op_;
  Formats formats_;
  Context& context_;
  SharedBuffer device_scales_;
  Scales scales_;
};

}  // namespace

std::unique_ptr<Layer> load_layer(const Attention& op, const Formats& formats, Context& context) {
  if (formats.input.narrow() && (formats.input.type != DataType::fp8 || formats.output.type != DataType::fp8))
    throw std::invalid_argument("an attention that reads 8 bits reads and writes fp8");
  return std::make_unique<AttentionLayer>(op, formats, context);
}

}  // namespace hpinfer::kernels::cuda

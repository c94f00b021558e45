#include "kernels/cuda/library_plans.hpp"

#include <numeric>

#include "kernels/cuda/library_passes.hpp"
#include "kernels/cuda/sample_runs.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// What passes between a library and a kernel of ours lies after the library's short workspace. It is small
/// enough to stay in the L2 cache of a recent GPU.
void* handed_over(const Arguments& arguments) {
  return static_cast<std::byte*>(arguments.operands.scratch) + short_workspace_bytes;
}

int samples_handed_over(std::size_t bytes_of_one) {
  return static_cast<int>((workspace_bytes - short_workspace_bytes) / bytes_of_one);
}

std::size_t sample_bytes(const ConvProblem& problem, DataType output_type) {
  return problem.outputs() / problem.samples * size_of(output_type);
}

/// Runs a library's plan together with other work.
using Completion = std::function<void(const KernelPlan&, const Arguments&, Stream&)>;

Candidates completed_by(const Completion& completion, const std::string& suffix, Candidates candidates) {
  for (auto& candidate : candidates) {
    candidate.name += suffix;
    candidate.build = [build = candidate.build, completion]() -> KernelPlan {
      return std::bind_front(completion, build());
    };
  }
  return candidates;
}

Candidates finished_integer_products(Cublas* cublas, const ConvProblem& p) {
  return completed_by(
      [p](const KernelPlan& multiply, const Arguments& arguments, Stream& stream) {
        Arguments bare = arguments;
        bare.operands.output = handed_over(arguments);
        multiply(bare, stream);
        finish_integer_sums(p, static_cast<const std::int32_t*>(bare.operands.output), arguments, stream);
      },
      " + own finish",
      cublas->integer_product({p.out_pixels(), p.in_channels, p.out_channels, p.processors}));
}

Candidates after_signed_copy(const ConvProblem& problem, Candidates candidates) {
  return completed_by(
      [problem](const KernelPlan& convolve, Arguments arguments, Stream& stream) {
        copy_as_signed(problem, arguments.operands.input, handed_over(arguments), stream);
        arguments.operands.input = handed_over(arguments);
        convolve(arguments, stream);
      },
      " + own copy", std::move(candidates));
}

/// None where cuDNN refuses them, since two products may still serve.
Candidates dual_products(const GatedProblem& problem, Engines engines, Cudnn& cudnn) {
  try {
    return cudnn.gated_product(problem, UpValues::computed, engines);
  } catch (const Unfit&) {
    return {};
  }
}

/// The gate's plans, after cuBLASLt's first choice for the up values.
Candidates after_up_product(const GatedProblem& problem, Candidates gates, Cublas& cublas) {
  const ConvProblem half = half_of(problem);
  const Candidates ups = is_disabled(Feature::cublaslt) ? Candidates{} : cublas_products(half, cublas);
  if (ups.empty()) return {};
  return completed_by(
      [half, multiply = ups.front().build()](const KernelPlan& gate, const Arguments& arguments,
                                             Stream& stream) {
        Arguments up = arguments;
        up.operands.output = arguments.operands.wide_output;
        up.weight = static_cast<const std::byte*>(arguments.weight) + half.weights() * size_of(half.type);
        if (is_8_bit(half.type)) up.scales.sums += half.out_channels;
        multiply(up, stream);
        gate(arguments, stream);
      },
      " after " + ups.front().name, std::move(gates));
}

/// Compiling takes about 0.3 s for each size. Below these, a kernel's start or its weights take the time.
std::vector<SampleRun> runs_for(const ConvProblem& problem, Engines engines) {
  constexpr int least_images = 8;
  constexpr int least_rows = 256;
  const std::size_t padded = problem.in_size + 2 * problem.padding;
  const int most = reads_signed_copy(problem) ? samples_handed_over(padded * padded * problem.in_channels)
                                              : problem.samples;
  if (engines != Engines::compiled_at_run_time) return equal_runs(problem.samples, most);
  return runs_in_powers_of_two(problem.samples, problem.in_size > 1 ? least_images : least_rows, most);
}

}  // namespace

Candidates cublas_products(const ConvProblem& problem, Cublas& cublas) {
  if (problem.type == DataType::uint8) return {};
  if (problem.type != DataType::int8)
    return problem.residual && is_8_bit(problem.residual_type) ? Candidates{} : cublas.product(problem);
  if (!is_enabled(UnprovenKernel::library_passes)) return {};
  const int most = samples_handed_over(problem.outputs() / problem.samples * sizeof(std::int32_t));
  return in_runs(problem, sample_bytes(problem, problem.output_type), equal_runs(problem.samples, most),
                 std::bind_front(finished_integer_products, &cublas));
}

Candidates cudnn_products(const ConvProblem& problem, Engines engines, Cudnn& cudnn) {
  if (reads_signed_copy(problem) && !is_enabled(UnprovenKernel::library_passes)) return {};
  return in_runs(problem, sample_bytes(problem, problem.output_type), runs_for(problem, engines),
                 [&](const ConvProblem& part) {
                   Candidates candidates = cudnn.conv(part, engines);
                   return reads_signed_copy(part) ? after_signed_copy(part, candidates) : candidates;
                 });
}

Candidates cudnn_gated_products(const GatedProblem& problem, Engines engines, Context& context) {
  const auto plans_for = [&](const ConvProblem& product) {
    const GatedProblem part{product, problem.output_type};
    if (Candidates dual = dual_products(part, engines, *context.cudnn); !dual.empty()) return dual;
    return after_up_product(part, context.cudnn->gated_product(part, UpValues::in_wide_output, engines),
                            *context.cublas);
  };
  return in_runs(problem.product, sample_bytes(half_of(problem), problem.output_type),
                 runs_for(problem.product, engines), plans_for);
}

SharedBuffer upload_shift_sums(const ConvProblem& problem, const Buffer& weights, Context& context) {
  std::vector<std::int8_t> elements(problem.weights());
  const auto stream = context.device->make_stream(Priority::normal);
  stream->copy(elements.data(), weights.data(), elements.size());
  stream->synchronize();
  const std::int64_t depth = problem.weights() / problem.out_channels;
  std::vector<float> sums;
  for (auto filter = elements.begin(); filter != elements.end(); filter += depth)
    sums.push_back(unsigned_shift * static_cast<float>(std::accumulate(filter, filter + depth, 0)));
  return context.uploader.upload(sums);
}

}  // namespace hpinfer::kernels::cuda

#include "tests/kernels/cuda/emulator/reference_plans.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/check.hpp"
#include "kernels/host/precision.hpp"
#include "tests/kernels/cuda/emulator/streams.hpp"

namespace hpinfer::kernels::cuda {
namespace {

KernelPlan queued(const std::function<void(const Arguments&)>& solve) {
  return [solve](const Arguments& arguments, Stream& stream) {
    check(emulator::launch(static_cast<cudaStream_t>(stream.native()),
                           std::as_bytes(std::span(&arguments, 1)), [=] { solve(arguments); }),
          "a library's kernel");
  };
}

std::vector<float> run_reference(const Op& op, const Shape& shape, Operands operands, std::size_t outputs) {
  static Backend& reference = *open_reference(1).release();
  static Stream& stream = *reference.device().make_stream(Priority::normal).release();
  const auto layer = reference.load(op, DataType::fp32);
  const Buffer scratch = reference.device().allocate(layer->scratch_bytes(shape));
  std::vector<float> output(outputs);
  operands.output = output.data();
  operands.scratch = scratch.data();
  const Launch launch = layer->prepare(shape, operands, stream);
  launch(stream);
  stream.synchronize();
  return output;
}

void convolve(const ConvProblem& p, const Arguments& arguments) {
  const Conv op{p.in_size,
                p.in_channels,
                p.out_channels,
                p.kernel,
                p.stride,
                p.padding,
                weights_at(arguments.weight, p.weights(), p.type),
                weights_at(p.bias ? arguments.bias : nullptr, p.out_channels, p.output_type),
                p.residual,
                p.activation};
  const auto input = read_weights(
      weights_at(arguments.operands.input, p.samples * p.in_size * p.in_size * p.in_channels, p.type));
  const auto residual = read_weights(weights_at(arguments.operands.residual, p.outputs(), p.type));
  narrow(run_reference(op, {p.samples, p.samples, 1}, {input.data(), residual.data()}, p.outputs()),
         p.output_type, arguments.operands.output);
}

/// Like cuDNN, it goes by the `RaggedIndex`, and writes only the rows that are in use.
void attend(const AttentionProblem& p, const Arguments& arguments) {
  const RaggedIndex index = RaggedIndex::in(arguments.operands.scratch, p.samples);
  std::vector<std::int32_t> starts(p.samples + 1);
  std::partial_sum(index.lengths, index.lengths + p.samples, starts.begin() + 1);
  const auto input =
      read_weights(weights_at(arguments.operands.input, index.input_offsets[p.samples], p.type));
  const auto output =
      run_reference(Attention{p.heads, p.head_size, p.scale}, {p.samples, starts.back(), p.longest},
                    {.input = input.data(), .starts = starts.data()}, index.output_offsets[p.samples]);
  narrow(output, p.type, arguments.operands.output);
}

/// cuDNN would multiply whatever lies past the last pick. This spoils those rows instead, which is quicker.
void multiply_groups(const GroupedProblem& p, const Arguments& arguments) {
  const std::int32_t* starts = arguments.operands.starts;
  auto* const output = static_cast<std::byte*>(arguments.operands.output);
  const std::size_t output_pitch = p.channels() * size_of(p.sum_type());
  std::fill_n(output, p.most_picks() * output_pitch, std::byte{0xFF});
  const auto part = [&](const void* tensor, std::int64_t first_row, std::int64_t rows) {
    return weights_at(static_cast<const std::byte*>(tensor) + first_row * p.depth() * size_of(p.type),
                      rows * p.depth(), p.type);
  };
  for (int expert = 0; expert < p.experts; ++expert) {
    const int rows = starts[expert + 1] - starts[expert];
    if (rows == 0) continue;
    const Linear op{p.depth(), p.channels(), part(arguments.weight, expert * p.channels(), p.channels())};
    const auto input = read_weights(part(arguments.operands.input, starts[expert], rows));
    narrow(run_reference(op, {rows, rows, 1}, {input.data()}, rows * p.channels()), p.sum_type(),
           output + starts[expert] * output_pitch);
  }
}

}  // namespace

Weights weights_at(const void* data, std::int64_t count, DataType type) {
  return {count, [=](std::int64_t first, std::span<float> out) {
            if (data == nullptr)
              std::ranges::fill(out, 0.0F);
            else
              widen(static_cast<const std::byte*>(data) + first * size_of(type), type, out);
          }};
}

KernelPlan reference_plan(const ConvProblem& problem) { return queued(std::bind_front(convolve, problem)); }
KernelPlan reference_plan(const AttentionProblem& problem) {
  return queued(std::bind_front(attend, problem));
}
KernelPlan reference_plan(const GroupedProblem& problem) {
  return queued(std::bind_front(multiply_groups, problem));
}

KernelPlan reference_double_product(std::int64_t order) {
  return queued([order](const Arguments& arguments) {
    const auto* left = static_cast<const double*>(arguments.operands.input);
    const double* right = left + order * order;
    auto* output = static_cast<double*>(arguments.operands.output);
    for (std::int64_t row = 0; row < order; ++row) {
      for (std::int64_t column = 0; column < order; ++column)
        *output++ =
            std::transform_reduce(left + row * order, left + (row + 1) * order, right + column * order, 0.0);
    }
  });
}

}  // namespace hpinfer::kernels::cuda

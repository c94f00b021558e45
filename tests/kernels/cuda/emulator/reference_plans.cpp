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

std::vector<float> values_at(const void* data, std::int64_t count, DataType type) {
  return read_weights(weights_at(data, count, type));
}

Weights weights_in(const std::vector<float>& values) {
  return weights_at(values.data(), std::ssize(values), DataType::fp32);
}

/// Like cuDNN, it multiplies signed bytes only, and reads a signed copy where that is agreed.
std::vector<float> convolution_values(const ConvProblem& p, const Arguments& arguments) {
  const bool is_copy = reads_signed_copy(p);
  const int size = p.in_size + (is_copy ? 2 * p.padding : 0);
  auto input = values_at(arguments.operands.input, p.samples * size * size * p.in_channels,
                         is_copy ? DataType::int8 : p.type);
  if (p.type == DataType::uint8 && !is_copy)
    for (float& element : input) element -= 128;
  auto weights = values_at(arguments.weight, p.weights(), weight_type(p.type));
  auto bias = values_at(p.bias ? arguments.bias : nullptr, p.out_channels, p.bias_type());
  auto residual = values_at(p.residual ? arguments.operands.residual : nullptr, p.outputs(), p.residual_type);
  if (is_8_bit(p.type)) {
    const Scales& scales = arguments.scales;
    for (std::int64_t i = 0; i < p.weights(); ++i)
      weights[i] *= scales.sums[i * p.out_channels / p.weights()];
    for (int i = 0; i < p.out_channels && p.type == DataType::uint8; ++i)
      bias[i] += scales.shift_sums[i] * scales.sums[i];
    for (float& element : residual) element *= scales.residual;
  }
  const Conv op{size,
                p.in_channels,
                p.out_channels,
                p.kernel,
                p.stride,
                is_copy ? 0 : p.padding,
                weights_in(weights),
                weights_in(bias),
                p.residual,
                p.activation};
  return run_reference(op, {p.samples, p.samples, 1}, {input.data(), residual.data()}, p.outputs());
}

void write_output(std::vector<float> values, DataType type, const Arguments& arguments) {
  if (is_8_bit(type))
    for (float& value : values) value *= arguments.scales.output_factor;
  narrow(values, type, arguments.operands.output);
}

void convolve(const ConvProblem& p, const Arguments& arguments) {
  write_output(convolution_values(p, arguments), p.output_type, arguments);
}

void multiply_gated(const GatedProblem& p, UpValues up_values, const Arguments& arguments) {
  const int rows = p.product.samples;
  auto both = convolution_values(p.product, arguments);
  if (up_values == UpValues::in_wide_output) {
    const auto up = values_at(arguments.operands.wide_output, rows * p.width(), p.product.output_type);
    for (int row = 0; row < rows; ++row)
      std::copy_n(&up[row * p.width()], p.width(), &both[(2 * row + 1) * p.width()]);
  }
  write_output(run_reference(GatedSilu{p.width()}, {rows, rows, 1}, {both.data()}, rows * p.width()),
               p.output_type, arguments);
}

void multiply_integers(const IntegerProduct& p, const Arguments& arguments) {
  const auto* input = static_cast<const std::int8_t*>(arguments.operands.input);
  const auto* weights = static_cast<const std::int8_t*>(arguments.weight);
  auto* sums = static_cast<std::int32_t*>(arguments.operands.output);
  for (std::int64_t row = 0; row < p.rows; ++row, input += p.depth) {
    for (int channel = 0; channel < p.channels; ++channel)
      *sums++ = std::inner_product(input, input + p.depth, weights + channel * p.depth, 0);
  }
}

/// Like cuDNN, it goes by the `RaggedIndex`, and writes only the rows that are in use.
void attend(const AttentionProblem& p, const Arguments& arguments) {
  const RaggedIndex index = RaggedIndex::in(arguments.operands.scratch, p.samples);
  std::vector<std::int32_t> starts(p.samples + 1);
  std::partial_sum(index.lengths, index.lengths + p.samples, starts.begin() + 1);
  auto input = values_at(arguments.operands.input, index.input_offsets[p.samples], p.type);
  if (is_8_bit(p.type))
    for (float& element : input) element *= arguments.scales.sums[0];
  auto output =
      run_reference(Attention{p.heads, p.head_size, p.scale}, {p.samples, starts.back(), p.longest},
                    {.input = input.data(), .starts = starts.data()}, index.output_offsets[p.samples]);
  if (is_8_bit(p.type))
    for (float& value : output) value *= arguments.scales.sums[1];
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
KernelPlan reference_plan(const GatedProblem& problem, UpValues up_values) {
  return queued(std::bind_front(multiply_gated, problem, up_values));
}
KernelPlan reference_plan(const IntegerProduct& problem) {
  return queued(std::bind_front(multiply_integers, problem));
}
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

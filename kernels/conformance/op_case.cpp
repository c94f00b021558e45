#include "kernels/conformance/op_case.hpp"

#include "kernels/conversion.hpp"

namespace hpinfer::kernels::conformance {

std::vector<const OpCase*> OpCase::steps() const {
  std::vector all{this};
  for (const OpCase& step : later) all.push_back(&step);
  return all;
}

Formats OpCase::formats(DataType precision) const {
  Formats result = narrowed;
  result.wide = precision;
  for (Format* format : {&result.input, &result.residual, &result.output})
    if (!format->narrow()) *format = precision;
  return result;
}

std::vector<std::byte> OpCase::input_bytes(DataType precision) const {
  return input.empty() ? raw_input : to_bytes(input, formats(precision).input);
}

std::vector<std::byte> OpCase::residual_bytes(DataType precision) const {
  return to_bytes(residual, formats(precision).residual);
}

std::size_t OpCase::output_size(DataType precision) const {
  if (output == Output::checksums) return shape.samples * sizeof(std::uint64_t);
  const int rows = output == Output::row_per_sample ? shape.samples : shape.rows;
  return rows * outputs_per_row * size_of(output_format(precision).type);
}

std::vector<std::byte> to_bytes(const std::vector<float>& values, const Format& format) {
  std::vector<std::byte> bytes(values.size() * size_of(format.type));
  kernels::narrow(values, format, bytes.data());
  return bytes;
}

}  // namespace hpinfer::kernels::conformance

#include "kernels/conformance/op_case.hpp"

#include "kernels/conversion.hpp"
#include "kernels/host/dispatch_row.hpp"
#include "kernels/op_costs.hpp"

namespace hpinfer::kernels::conformance {
namespace {

std::vector<std::byte> dispatch_rows_of(const OpCase& given, const Experts& op, DataType type) {
  const std::size_t row_bytes = dispatch_row_bytes(op.width, op.top_k, type);
  std::vector<std::byte> bytes(given.shape.rows * row_bytes);
  for (int row = 0; row < given.shape.rows; ++row)
    host::write_dispatch_row(std::span(given.input).subspan(row * op.width, op.width),
                             std::span(given.picks).subspan(row * op.top_k, op.top_k), type,
                             &bytes[row * row_bytes]);
  return bytes;
}

}  // namespace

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
  if (const auto* experts = std::get_if<Experts>(&op))
    return dispatch_rows_of(*this, *experts, formats(precision).input.type);
  return input.empty() ? raw_input : to_bytes(input, formats(precision).input);
}

std::vector<std::byte> OpCase::residual_bytes(DataType precision) const {
  return to_bytes(residual, std::holds_alternative<Route>(op) ? DataType::fp32 : formats(precision).residual);
}

std::size_t OpCase::output_size(DataType precision) const {
  if (output == Output::checksums) return shape.samples * sizeof(std::uint64_t);
  const int rows = output == Output::row_per_sample ? shape.samples : shape.rows;
  return rows * (outputs_per_row * size_of(output_format(precision).type) + op_cost(op).trailer_bytes);
}

std::vector<std::byte> to_bytes(const std::vector<float>& values, const Format& format) {
  std::vector<std::byte> bytes(values.size() * size_of(format.type));
  kernels::narrow(values, format, bytes.data());
  return bytes;
}

}  // namespace hpinfer::kernels::conformance

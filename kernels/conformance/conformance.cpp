#include "kernels/conformance/conformance.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <numeric>
#include <stdexcept>

#include "kernels/conformance/case_run.hpp"
#include "kernels/conformance/mixture_check.hpp"
#include "kernels/conversion.hpp"

namespace hpinfer::kernels {
namespace {

using conformance::CaseRun;
using conformance::OpCase;
using conformance::Outcome;
using conformance::Output;

/// A few roundings to 16 bits (2^-8 each in bf16, 2^-11 in fp16). fp32's allows for another order of
/// summation, and does not allow TF32.
double rounding_limit(DataType precision) {
  if (precision == DataType::fp32) return 1e-4;
  return precision == DataType::bf16 ? 4 * 0x1p-8 : 4 * 0x1p-11;
}

/// What enters `down` is rounded again. The slightest difference before that can move a value to the next
/// element, which in fp8 is an eighth away.
double experts_limit(DataType input, DataType precision) {
  if (!is_8_bit(input)) return 2 * rounding_limit(precision);
  return input == DataType::fp8 ? 0.15 : 0.06;
}

double limit_of(const OpCase& op_case, DataType precision) {
  constexpr double timer_error = 0.02;
  if (op_case.output == Output::checksums) return 0;
  if (op_case.output == Output::none) return timer_error;
  // Turned queries and keys are rounded too, and the softmax magnifies that.
  if (std::holds_alternative<PagedAttention>(op_case.op))
    return 2 * rounding_limit(precision) + op_case.leeway;
  if (std::holds_alternative<Experts>(op_case.op))
    return experts_limit(op_case.narrowed.input.type, precision);
  // Tensor cores keep few bits of a sum in fp8.
  if (op_case.narrowed.input.type == DataType::fp8) return rounding_limit(DataType::bf16) + op_case.leeway;
  return rounding_limit(precision) + op_case.leeway;
}

std::vector<float> to_floats(const std::vector<std::byte>& bytes, const Format& format) {
  std::vector<float> values(bytes.size() / size_of(format.type));
  widen(bytes.data(), format, values);
  return values;
}

/// An op need not write the unused rows, and then they still hold the bytes that `CaseRun` put there.
void require_finite(const OpCase& op_case, const std::vector<std::byte>& bytes, DataType type) {
  const std::vector<float> values = to_floats(bytes, type);
  const std::size_t used = op_case.used_outputs();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) continue;
    if (i < used) throw std::runtime_error("an output is missing or not finite");
    if (!CaseRun::unwritten(std::span(bytes).subspan(i * size_of(type), size_of(type))))
      throw std::runtime_error("an unused row is not finite");
  }
}

double value_error(const OpCase& op_case, const std::vector<std::byte>& actual, const Outcome& expected,
                   const Format& format) {
  require_finite(op_case, actual, format.type);
  const std::vector<float> got = to_floats(actual, format);
  std::vector<float> wanted = to_floats(expected.output, DataType::fp32);
  wanted.resize(op_case.used_outputs());
  const double typical =
      std::sqrt(std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0) / wanted.size());
  double worst = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i)
    worst =
        std::max(worst, error_beyond_rounding(got[i], wanted[i], format) / (std::abs(wanted[i]) + typical));
  return worst;
}

double checksum_error(const OpCase& op_case, const Outcome& actual, const Outcome& expected) {
  constexpr std::size_t size = sizeof(std::uint64_t);
  double used = 0;
  double wrong = 0;
  for (int sample = 0; sample < op_case.shape.samples; ++sample) {
    if (op_case.starts[sample] == op_case.starts[sample + 1]) continue;
    ++used;
    if (std::memcmp(&actual.output[sample * size], &expected.output[sample * size], size) != 0) ++wrong;
  }
  return wrong / used;
}

double error_of(const OpCase& op_case, const Outcome& actual, const Outcome& expected, DataType precision) {
  conformance::require_same_tally(actual.tally, expected.tally);
  if (op_case.output == Output::dispatch_rows) return dispatch_error(op_case, actual, expected, precision);
  if (op_case.output == Output::return_rows) return return_error(op_case, actual, expected, precision);
  if (op_case.output == Output::checksums) return checksum_error(op_case, actual, expected);
  // A busy machine may lengthen a hold, but nothing excuses a short one.
  if (const auto* hold = std::get_if<Hold>(&op_case.op))
    return std::max(0.0, 1 - actual.seconds / hold->seconds);
  const double error = value_error(op_case, actual.output, expected, op_case.output_format(precision));
  return op_case.narrowed.wide_copy
             ? std::max(error, value_error(op_case, actual.wide_copy, expected, precision))
             : error;
}

/// The expected outputs are not rounded.
OpCase with_wide_output(OpCase op_case) {
  op_case.narrowed.output = {};
  op_case.narrowed.wide_copy = false;
  for (OpCase& step : op_case.later) step.narrowed = op_case.narrowed;
  return op_case;
}

}  // namespace

OpCheck check_op(Backend& backend, const OpCase& op_case, DataType precision) {
  if (is_8_bit(precision)) return check_op(backend, op_case, backend.precisions().front());
  OpCheck check{.op = op_case.name, .limit = limit_of(op_case, precision)};
  try {
    const auto reference = open_reference(1);
    const OpCase unrounded = with_wide_output(op_case);
    const std::vector<Outcome> expected = CaseRun(*reference, unrounded, DataType::fp32).run_directly();
    CaseRun run(backend, op_case, precision);
    const std::vector<const OpCase*> steps = op_case.steps();
    for (const std::vector<Outcome>& actual : {run.run_directly(), run.run_combined()})
      for (std::size_t i = 0; i < steps.size(); ++i)
        check.error = std::max(check.error, error_of(*steps[i], actual[i], expected[i], precision));
  } catch (const std::exception& error) {
    check.failure = error.what();
  }
  return check;
}

std::vector<OpCheck> check_ops(Backend& backend, DataType precision) {
  std::vector<OpCheck> checks;
  for (const OpCase& op_case : conformance::op_cases(precision))
    checks.push_back(check_op(backend, op_case, precision));
  return checks;
}

}  // namespace hpinfer::kernels

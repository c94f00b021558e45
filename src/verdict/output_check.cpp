#include "verdict/output_check.hpp"

#include <cmath>
#include <stdexcept>
#include <utility>

namespace hpinfer::verdict {
namespace {

double distance(std::span<const float> from, std::span<const float> to) {
  double squares = 0;
  for (std::size_t index = 0; index < from.size(); ++index) {
    const double gap = static_cast<double>(from[index]) - to[index];
    squares += gap * gap;
  }
  return std::sqrt(squares);
}

}  // namespace

OutputCheck::OutputCheck(std::vector<std::vector<float>> expected) : expected_(std::move(expected)) {
  if (expected_.empty()) return;
  const auto check_samples = static_cast<float>(expected_.size());
  std::vector<float> centre(expected_.front().size());
  for (const auto& output : expected_) {
    for (std::size_t index = 0; index < centre.size(); ++index)
      centre[index] += output.at(index) / check_samples;
  }
  for (const auto& output : expected_) spread_ += distance(output, centre) / check_samples;
  if (!std::isnormal(spread_)) {
    throw std::runtime_error(
        "the model's outputs cannot be checked: on the host they are not finite, or are the same for all "
        "samples");
  }
}

double OutputCheck::output_error(int check_sample, std::span<const float> output) const {
  return error_between(expected_.at(check_sample), output);
}

double OutputCheck::error_between(std::span<const float> expected, std::span<const float> output) const {
  if (output.size() != expected.size()) return worst_output_error;
  const double residual = distance(output, expected) / spread_;
  return residual < worst_output_error ? residual : worst_output_error;
}

double output_error_limit(records::Precision precision) {
  if (precision == records::Precision::fp8 || precision == records::Precision::int8) return 0.3;
  return precision == records::Precision::fp32 ? 0.01 : 0.1;
}

}  // namespace hpinfer::verdict

// Holds a server's answers to check sample samples against the host's.
#pragma once

#include <span>
#include <vector>

#include "records/settings.hpp"

namespace hpinfer::verdict {

/// The residual of an answer that holds NaN or infinity.
inline constexpr double worst_output_error = 1e9;

class OutputCheck {
 public:
  /// The host's output for each check sample: none, or two or more of one size that differ.
  explicit OutputCheck(std::vector<std::vector<float>> expected = {});

  [[nodiscard]] bool has_samples() const { return !expected_.empty(); }

  /// The error over the spread between the check samples' outputs. All samples' outputs share a large common
  /// part, so that an error relative to the output itself could not tell another's answer from rounding.
  [[nodiscard]] double output_error(int check_sample, std::span<const float> output) const;
  /// The same, against another output of the host's for a check sample.
  [[nodiscard]] double error_between(std::span<const float> expected, std::span<const float> output) const;

 private:
  std::vector<std::vector<float>> expected_;
  double spread_ = 0;
};

double output_error_limit(records::Precision precision);
/// Of `records::Replay::pick_error`, which is the worst of many thousands where a residual is a mean.
inline double pick_error_limit(records::Precision precision) { return 5 * output_error_limit(precision); }

}  // namespace hpinfer::verdict

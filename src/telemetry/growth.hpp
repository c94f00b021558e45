#pragma once

#include <optional>
#include <string>

#include "telemetry/sysfs.hpp"

namespace hpinfer::telemetry {

/// How much a counter has grown since its first reading. Somebody may reset it meanwhile.
class Growth {
 public:
  void add(const Reading& reading) {
    problem_ = reading.problem;
    if (!reading.value) return;
    if (first_) {
      grown_ += *reading.value >= latest_ ? *reading.value - latest_ : *reading.value;
    } else {
      first_ = reading.value;
    }
    latest_ = *reading.value;
  }

  [[nodiscard]] std::optional<double> first() const { return first_; }
  /// Once the counter cannot be read, growth that was seen still counts, but the lack of it does not.
  [[nodiscard]] std::optional<double> grown() const {
    return first_ && (problem_.empty() || grown_ > 0) ? std::optional(grown_) : std::nullopt;
  }
  /// Of the latest reading.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  std::optional<double> first_;
  double latest_ = 0;
  double grown_ = 0;
  std::string problem_;
};

}  // namespace hpinfer::telemetry

// The speeds that an acceptance test compares, taken from a job's tests and probes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "acceptance/findings.hpp"
#include "records/result.hpp"

namespace hpinfer::acceptance {

/// Whose merit a figure is. A device's never involves the network, nor a link's the device's arithmetic.
enum class Owner : std::uint8_t { device, link, system };

struct Sample {
  int rank = -1;
  std::optional<int> peer;  ///< where the figure is that of one link, whose ends cannot be told apart
  double value = 0;
  std::string kind;  ///< samples of one kind should be equal
};

struct ComparedFigure {
  Owner owner = Owner::device;
  std::string name;  ///< a probe's figure, or a test's model
  std::string work;  ///< the same in two jobs that did the same work
  std::string unit;  ///< "TFLOP/s", "B/s", "samples/s" or "ms"; only for the last is less better
  std::string cause;
  bool only_warns = false;  ///< healthy parts may differ in it
  std::vector<Sample> samples;

  /// The share by which `value` is worse than `expected`; negative if it is better.
  [[nodiscard]] double shortfall(double value, double expected) const;
  /// `source` completes "... below ...", as in "its peers' median of".
  [[nodiscard]] Finding finding(const Sample& sample, double expected, std::string_view source) const;
};

/// Ranks with the same one have the same hardware, for tests on that backend.
std::string kind_of(const RankInfo& rank, BackendKind backend);

/// A rank's link figure is that of its best link, so that it is not blamed for a partner's fault.
std::vector<ComparedFigure> figures_of(const JobResult& job);

/// Of an even count, the higher of the two in the middle, so that the slower of two is the one that differs.
double high_median(std::vector<double> values);

}  // namespace hpinfer::acceptance

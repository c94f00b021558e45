// Repeats work on a device without a pause, timing each repeat there and checking each result.
#pragma once

#include <span>

#include "probes/digest.hpp"
#include "probes/session.hpp"
#include "probes/timings.hpp"

namespace hpinfer::probes {

struct Work {
  kernels::Launch launch;
  Digest expected = 0;  ///< of the output
};

struct Repeats {
  Timings timings;
  CheckCounts results;

  /// Where ranks take turns on a device, the median would be of the repeats that had it to themselves.
  [[nodiscard]] double typical_s(const Session& session) const {
    return session.shares_device() ? timings.mean_s() : timings.median_s();
  }
};

/// Takes `works` in turn until `end_s` or a stop, for two repeats at least. Where they give different
/// outputs, a repeat that writes nothing cannot pass on the output of the one before.
Repeats repeat_until(const Session& session, kernels::Stream& stream, std::span<const Work> works,
                     Memory output, double end_s);

}  // namespace hpinfer::probes

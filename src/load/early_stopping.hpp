// How many requests it takes to state a percentile with 99% confidence.
#pragma once

#include <cstdint>
#include <optional>

namespace hpinfer::load {

/// The smallest n for which P[Binomial(n, 1 - percentile) <= late] < 0.01.
std::int64_t requests_required(double percentile, std::int64_t late);

/// The most of `requests` that may be late; empty if they are too few even with none late.
std::optional<std::int64_t> late_allowed(double percentile, std::int64_t requests);

/// In whole seconds, a duration that holds `requests` at this rate, with some to spare for chance.
double duration_for_s(std::int64_t requests, double rate_per_s);

}  // namespace hpinfer::load

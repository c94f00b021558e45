#include "load/early_stopping.hpp"

#include <boost/math/distributions/binomial.hpp>
#include <cmath>

namespace hpinfer::load {
namespace {

bool confident(double percentile, std::int64_t requests, std::int64_t late) {
  if (late >= requests) return false;
  const boost::math::binomial late_count(static_cast<double>(requests), 1 - percentile);
  return cdf(late_count, static_cast<double>(late)) < 0.01;
}

/// The first value above `fails` for which `holds` does; it must for `passes` and all beyond the first.
template <class Predicate>
std::int64_t first_that(std::int64_t fails, std::int64_t passes, Predicate holds) {
  while (passes - fails > 1) {
    const std::int64_t middle = fails + (passes - fails) / 2;
    (holds(middle) ? passes : fails) = middle;
  }
  return passes;
}

}  // namespace

std::int64_t requests_required(double percentile, std::int64_t late) {
  const auto enough = [&](std::int64_t requests) { return confident(percentile, requests, late); };
  std::int64_t plenty = late + 1;
  while (!enough(plenty)) plenty *= 2;
  return first_that(late, plenty, enough);
}

std::optional<std::int64_t> late_allowed(double percentile, std::int64_t requests) {
  const auto too_many = [&](std::int64_t late) { return !confident(percentile, requests, late); };
  if (too_many(0)) return std::nullopt;
  return first_that(0, requests, too_many) - 1;
}

double duration_for_s(std::int64_t requests, double rate_per_s) {
  return std::ceil(1.15 * static_cast<double>(requests) / rate_per_s);
}

}  // namespace hpinfer::load

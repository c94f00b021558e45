#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

namespace hpinfer::load {

/// One client's random numbers in one run. The standard's distributions differ between libraries; its engines
/// do not.
class Draws {
 public:
  Draws(std::int64_t seed, int run, int client) {
    // The sequence keeps 32 bits of each number.
    std::seed_seq key{seed, seed / 0x1'0000'0000, std::int64_t{run}, std::int64_t{client}};
    generator_.seed(key);
  }

  /// From 0, and below 1.
  double uniform() { return static_cast<double>(generator_() >> 11U) * 0x1p-53; }
  /// With a mean of 1.
  double exponential() { return -std::log1p(-uniform()); }

  /// With a mean of `shape`, by Marsaglia and Tsang's method.
  double gamma(double shape) {
    if (shape == 1) return exponential();
    const double lifted = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    for (;;) {
      const double deviation = normal();
      const double cube = std::pow(1 + deviation / std::sqrt(9 * lifted), 3);
      if (cube <= 0 || -exponential() >= deviation * deviation / 2 + lifted * (1 - cube + std::log(cube)))
        continue;
      return shape < 1 ? lifted * cube * std::exp(-exponential() / shape) : lifted * cube;
    }
  }

 private:
  double normal() {
    const double radius = std::sqrt(2 * exponential());
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  std::mt19937_64 generator_;
};

}  // namespace hpinfer::load

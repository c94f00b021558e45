// When the requests of an open loop arrive.
#pragma once

#include <cstdint>

#include "load/draws.hpp"

namespace hpinfer::load {

/// Those that a trace gives a request. Both are 0 where the workload chooses them.
struct Lengths {
  int input_tokens = 0;
  int output_tokens = 0;

  [[nodiscard]] bool given() const { return input_tokens > 0; }
};

/// A cursor into one client's arrivals, so that a backlog takes no memory.
class Schedule {
 public:
  virtual ~Schedule() = default;
  /// From the start of the run; infinite after the last.
  [[nodiscard]] virtual double next_ns() const = 0;
  [[nodiscard]] virtual Lengths lengths() const { return {}; }
  virtual void advance() = 0;
};

/// Seeded gaps from a gamma distribution. With a coefficient of variation of 1, they are Poisson arrivals.
class Arrivals final : public Schedule {
 public:
  Arrivals(double rate_per_s, std::int64_t seed, int run, int client, double variation = 1)
      : draws_(seed, run, client), shape_(1 / (variation * variation)), scale_ns_(1e9 / rate_per_s / shape_) {
    if (shape_ == 1) {
      advance();
      return;
    }
    // The run starts at a random point of a gap. Otherwise all clients would start with a burst.
    const double share_left = draws_.uniform();
    next_ns_ = share_left * scale_ns_ * draws_.gamma(shape_ + 1);
  }

  [[nodiscard]] double next_ns() const override { return next_ns_; }
  void advance() override { next_ns_ += scale_ns_ * draws_.gamma(shape_); }

 private:
  Draws draws_;
  double shape_;
  double scale_ns_;
  double next_ns_ = 0;
};

}  // namespace hpinfer::load

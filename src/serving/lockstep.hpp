// Replicas that share experts take every step together, whether or not each has work for it.
#pragma once

#include <array>
#include <optional>

#include "collectives/mpi/communicator.hpp"
#include "kernels/ops.hpp"

namespace hpinfer::serving {

/// Their first ranks agree on each step in a round. While all are idle the rounds go on and the devices rest.
class Lockstep {
 public:
  struct Proposal {
    kernels::Shape shape;  ///< no rows: no step
    bool has_prompts = false;
    bool goes_on = true;  ///< false once no more work can come
    bool counts = true;   ///< as in `Order`
  };

  /// Collective over `leaders`, of which there may be one.
  explicit Lockstep(const collectives::Communicator& leaders) : leaders_(leaders.split(0)) {}

  /// Begins a round. The last one is over.
  void propose(const Proposal& own) {
    values_ = {own.shape.samples,       own.shape.rows,      own.shape.longest,
               own.has_prompts ? 1 : 0, own.goes_on ? 1 : 0, own.counts ? 1 : 0};
    if (leaders_.size() > 1) round_ = leaders_.start_max(values_);
  }

  /// The most that any has proposed, once all have. Never blocks.
  [[nodiscard]] std::optional<Proposal> agreed() {
    if (!round_.done()) return std::nullopt;
    const auto [samples, rows, longest, has_prompts, goes_on, counts] = values_;
    return Proposal{{samples, rows, longest}, has_prompts != 0, goes_on != 0, counts != 0};
  }

 private:
  collectives::Communicator leaders_;
  std::array<int, 6> values_{};
  collectives::Request round_;
};

}  // namespace hpinfer::serving

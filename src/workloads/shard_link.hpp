// The all-reduce between the shards of a model, over the route that was asked for or else the faster one.
#pragma once

#include <memory>
#include <string>

#include "collectives/all_reduce.hpp"
#include "collectives/route.hpp"
#include "ranks/team.hpp"
#include "verdict/traffic_account.hpp"

namespace hpinfer::workloads {

class ShardLink {
 public:
  /// Of the tensor that a full step sums.
  struct Sizes {
    std::size_t decode_bytes;
    std::size_t prefill_bytes;
  };

  /// Collective over all ranks. One that only sends is alone in its `group`.
  ShardLink(const ranks::Team& team, const collectives::Communicator& group, TransportKind kind,
            kernels::Device& device, Sizes sizes);

  /// Only in a group of several.
  [[nodiscard]] collectives::AllReduce& all_reduce() const { return *chosen_.all_reduce; }
  [[nodiscard]] verdict::LinkModel link() const { return chosen_.link; }
  void describe(TestResult& result) const;

 private:
  struct Connection {
    collectives::Route route = collectives::Route::none;
    std::unique_ptr<collectives::AllReduce> all_reduce;
    verdict::LinkModel link;
    double sums_s = 0;  ///< one of each size, in the slowest group
  };

  static Connection connect(const ranks::Team& team, const collectives::Communicator& group,
                            collectives::Route route, kernels::Device& device, Sizes sizes);

  Connection chosen_;
  std::string trial_note_;
};

}  // namespace hpinfer::workloads

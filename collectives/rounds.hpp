// A transport over a link that has NCCL's limits.
//
// Such a link has no tags, and two ranks that each send first wait for each other for ever. So the cell
// agrees over MPI on what each round moves, and every rank posts its share of a round as one group.
#pragma once

#include <vector>

#include "collectives/transport.hpp"

namespace hpinfer::collectives {

struct RoundPosts {
  struct Send {
    int peer = 0;
    std::span<const std::byte> bytes;
  };
  struct Receive {
    int peer = 0;
    std::span<std::byte> bytes;
  };
  std::vector<Send> sends;
  std::vector<Receive> receives;
};

/// Runs groups one after the other. A group ends only when the peers have run their side of it.
class OrderedLink {
 public:
  virtual ~OrderedLink() = default;
  [[nodiscard]] virtual Memory memory() const = 0;
  virtual void post(const RoundPosts& group) = 0;
  /// The number of groups that have ended since the last call. Never blocks.
  [[nodiscard]] virtual int retire() = 0;
};

/// Collective over `cell`.
std::unique_ptr<Transport> make_round_transport(const Communicator& cell, std::unique_ptr<OrderedLink> link);

}  // namespace hpinfer::collectives

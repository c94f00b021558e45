// The exchanges of a Group in host memory, over point-to-point messages so that their traffic is known.
//
// A small all-reduce goes whole to every peer, which takes one round. A large one is cut into a slice for
// each rank to sum and hand back, which takes two. Terms are always added in fp32 in the order of the ranks
// and rounded once, so every rank gets the same bits, whatever the tensor's size.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "collectives/group.hpp"

namespace hpinfer::collectives {

class HostExchange {
 public:
  /// Collective over `group`.
  explicit HostExchange(const Communicator& group) : group_(group.split(0)) {}

  /// Waits for the peers, on any one thread at a time. Without `add`, the messages move and nothing is
  /// summed. The smaller tensor may be this rank's part of the larger.
  void run(const kernels::ExchangeCall& call, bool add);
  /// From any thread: makes `run` throw instead of waiting, now and from now on.
  void give_up() { given_up_ = true; }
  /// By the mean rank.
  [[nodiscard]] double sent_bytes(ExchangeKind kind, std::size_t part_bytes) const;

 private:
  // By rank.
  using Sources = std::vector<std::span<const std::byte>>;
  using Targets = std::vector<std::span<std::byte>>;

  [[nodiscard]] bool goes_whole(std::size_t tensor_bytes) const;
  template <class Byte>
  [[nodiscard]] std::vector<std::span<Byte>> cut(std::span<Byte> tensor, kernels::DataType type) const;
  /// Sends each peer its term, and makes `sum` of those that are this rank's.
  void scatter_and_sum(const Sources& terms, std::span<std::byte> sum, kernels::DataType type, bool add);
  /// `parts` has this rank's already.
  void gather(const Targets& parts) const;
  void exchange(const Sources& out, const Targets& in) const;
  void finish(std::span<Request> sends, std::span<Request> receives) const;

  Communicator group_;
  Bytes inbox_;
  std::atomic<bool> given_up_ = false;
};

}  // namespace hpinfer::collectives

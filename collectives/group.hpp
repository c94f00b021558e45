// The exchanges between the ranks that share one model, in the order of a stream.
#pragma once

#include <cstddef>
#include <memory>

#include "collectives/mpi/communicator.hpp"
#include "kernels/exchange_call.hpp"

namespace hpinfer::collectives {

using kernels::ExchangeKind;

/// The largest message of a link's fit. Every Group takes tensors of this size.
inline constexpr std::size_t largest_fit_bytes = std::size_t{16} << 20U;

/// All ranks queue the same exchanges in the same order, and use one stream at a time. In a group of two, one
/// may send what the other receives. Graphs that captured an exchange are destroyed before the group is.
class Group {
 public:
  virtual ~Group() = default;
  /// Queues an exchange of device memory, which may be captured. An all-reduce leaves the same bits on all
  /// ranks. A send may last until its receive begins.
  virtual void enqueue(kernels::Stream& stream, const kernels::ExchangeCall& call) = 0;
  /// Queues the same traffic with as little arithmetic as can be. It spoils the output.
  virtual void enqueue_traffic(kernels::Stream& stream, const kernels::ExchangeCall& call) {
    enqueue(stream, call);
  }
  /// Throws if an exchange has failed in a way that the stream's events do not show. Never blocks.
  virtual void check() = 0;
  /// What the mean rank sends in one exchange. In a collective it receives as much.
  [[nodiscard]] virtual double sent_bytes(ExchangeKind kind, std::size_t part_bytes) const = 0;
};

/// What each of `ranks` sends in a ring, where an all-reduce is a reduce-scatter and an all-gather.
constexpr double ring_bytes(ExchangeKind kind, std::size_t part_bytes, int ranks) {
  const auto part = static_cast<double>(part_bytes);
  if (kind == ExchangeKind::receive) return 0;
  return part * (ranks - 1) * (kind == ExchangeKind::all_reduce ? 2.0 / ranks : 1);
}

// Both are collective over `ranks`.

/// Runs on the stream's thread; a GPU's tensors pass through pinned memory. No tensor has over
/// `largest_bytes`, with all its parts. An exchange that is waiting or queued when the Group is destroyed
/// fails, so destroy it first where a peer may never come.
std::unique_ptr<Group> make_mpi_group(const Communicator& ranks, kernels::Device& device,
                                      std::size_t largest_bytes);

/// NCCL chooses its own algorithm, so `sent_bytes` is a ring's. Its first use of a kind, size and type
/// connects the ranks, which blocks the host and cannot be captured. Throws in a build without CUDA.
std::unique_ptr<Group> make_nccl_group(const Communicator& ranks);

}  // namespace hpinfer::collectives

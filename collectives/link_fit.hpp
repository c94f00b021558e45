// Measures a link as time = latency + bytes / bandwidth.
//
// Each fit is collective, is the same on all ranks of its group, and takes about half a second at most.
// It holds up to two buffers of `largest_fit_bytes` meanwhile. A group of one has no link.
#pragma once

#include <optional>

#include "collectives/group.hpp"
#include "collectives/transport.hpp"

namespace hpinfer::collectives {

struct LinkFit {
  double latency_s = 0;
  double bytes_per_s = 0;  ///< in each direction, with both in use
};

/// The time of one all-reduce, all-gather or send against the bytes that a rank sends for it. Nothing else is
/// in flight. A send goes from the first of two ranks to the second, in that direction alone.
std::optional<LinkFit> fit_group(const Communicator& ranks, Group& group, ExchangeKind kind,
                                 kernels::Device& device);

/// The one-way time of a message against its size, with every member sending to the next.
/// The transport is settled before and after.
std::optional<LinkFit> fit_transport(const Communicator& cell, Transport& transport, kernels::Device& device);

}  // namespace hpinfer::collectives

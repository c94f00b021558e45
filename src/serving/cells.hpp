// Who sends to whom. Ranks form closed cells, so that a hiccup stays in its cell and a rank's state does
// not grow with the machine.
#pragma once

#include <span>
#include <vector>

#include "models/layout.hpp"
#include "records/settings.hpp"

namespace hpinfer::serving {

/// One rank's view of its cell. A member is a place in `ranks`.
struct Cell {
  int index = 0;
  std::vector<int> ranks;  ///< ascending
  int self = 0;
  std::vector<int> servers;  ///< the members that this rank sends to, its first choice first
  std::vector<int> clients;  ///< the members that send to this rank
  int clients_per_server = 1;
  double load_share = 0;  ///< of the system's requests, the share that this rank issues

  /// The ranks that share this rank's copy of the model, by `ParallelLayout::place`; none on a rank that only
  /// sends. Each replica's first is a member of a cell. The others follow it, and are each alone in `ranks`.
  std::vector<int> copy;
  int copy_index = 0;
  models::ParallelLayout layout;  ///< this rank's

  /// The first rank of this rank's replica.
  [[nodiscard]] int leader() const { return copy.at(layout.expert.index * layout.tensor.count); }
  [[nodiscard]] bool serves() const { return !clients.empty(); }
  [[nodiscard]] bool computes() const { return !copy.empty(); }
};

/// `nodes` is the node of each rank. With `clients:N`, the last N ranks only send; N is below the rank count.
/// The ranks of `layout` divide the count of the other ranks.
Cell find_cell(records::Placement placement, int clients, std::span<const int> nodes, int rank,
               const models::ParallelLayout& layout = {});

}  // namespace hpinfer::serving

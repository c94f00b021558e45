#include "probes/link_rounds.hpp"

#include <algorithm>

namespace hpinfer::probes {
namespace {

constexpr int most_rounds_within_node = 7;
constexpr int partner_nodes = 3;

/// In which all of `players` meet. Of an odd number, each rests once.
int tournament_rounds(int players) {
  if (players < 2) return 0;
  return players % 2 == 0 ? players - 1 : players;
}

/// The circle method: those whose numbers add up to twice the round meet, and the one left over meets the
/// last.
std::optional<int> opponent(int player, int players, int round) {
  const int circle = tournament_rounds(players);
  if (round >= circle) return std::nullopt;
  if (player == circle) return round;
  if (player != round) return (2 * round - player + circle) % circle;
  return circle < players ? std::optional(circle) : std::nullopt;
}

struct Layout {
  Layout(std::span<const int> nodes, int rank) : ranks(std::ranges::max(nodes) + 1), node(nodes[rank]) {
    for (int other = 0; other < std::ssize(nodes); ++other) {
      std::vector<int>& neighbours = ranks[nodes[other]];
      if (other == rank) local_rank = std::ssize(neighbours);
      neighbours.push_back(other);
      most_per_node = std::max<int>(most_per_node, std::ssize(neighbours));
    }
  }

  std::vector<std::vector<int>> ranks;  ///< by node
  int node;
  int local_rank = 0;
  int most_per_node = 0;
};

}  // namespace

Partners partners_within_node(std::span<const int> nodes, int rank) {
  const Layout layout(nodes, rank);
  const std::vector<int>& neighbours = layout.ranks[layout.node];
  Partners partners(std::min(tournament_rounds(layout.most_per_node), most_rounds_within_node));
  for (int round = 0; round < std::ssize(partners); ++round) {
    if (const auto other = opponent(layout.local_rank, std::ssize(neighbours), round))
      partners[round] = neighbours[*other];
  }
  return partners;
}

Partners partners_between_nodes(std::span<const int> nodes, int rank) {
  const Layout layout(nodes, rank);
  const int players = std::ssize(layout.ranks);
  const int meetings = std::min(tournament_rounds(players), partner_nodes + players % 2);
  const std::size_t own = layout.ranks[layout.node].size();
  Partners partners(meetings * layout.most_per_node);
  for (int meeting = 0; meeting < meetings; ++meeting) {
    const auto other = opponent(layout.node, players, meeting);
    if (!other) continue;
    // The ranks of the smaller node take several turns, so that each of the larger one gets its own.
    const std::vector<int>& theirs = layout.ranks[*other];
    for (std::size_t turn = layout.local_rank; turn < std::max(own, theirs.size()); turn += own)
      partners[meeting * layout.most_per_node + turn] = theirs[turn % theirs.size()];
  }
  return partners;
}

}  // namespace hpinfer::probes

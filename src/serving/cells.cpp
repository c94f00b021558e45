#include "serving/cells.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace hpinfer::serving {
namespace {

constexpr int largest_cell = 4;

/// Ranks that may share a cell: those with one local index, and then those that this leaves alone.
std::vector<std::vector<int>> peer_groups(std::span<const int> nodes) {
  std::map<int, std::size_t> seen_on_node;
  std::vector<std::vector<int>> groups;
  for (std::size_t rank = 0; rank < nodes.size(); ++rank) {
    const std::size_t local_index = seen_on_node[nodes[rank]]++;
    if (local_index == groups.size()) groups.emplace_back();
    groups[local_index].push_back(static_cast<int>(rank));
  }
  std::vector<int> loners;
  for (; !groups.empty() && groups.back().size() == 1; groups.pop_back()) loners.push_back(groups.back()[0]);
  if (loners.size() > 1 || groups.empty()) groups.emplace_back();
  groups.back().insert(groups.back().end(), loners.begin(), loners.end());
  std::ranges::sort(groups.back());
  return groups;
}

Cell spread_cell(std::span<const int> nodes, int rank) {
  Cell cell{.load_share = 1.0 / static_cast<double>(nodes.size())};
  for (const std::vector<int>& group : peer_groups(nodes)) {
    const auto size = std::ssize(group);
    const auto parts = (size + largest_cell - 1) / largest_cell;
    for (int part = 0; part < parts && cell.ranks.empty(); ++part) {
      const auto begin = group.begin() + part * size / parts;
      const auto end = group.begin() + (part + 1) * size / parts;
      if (std::find(begin, end, rank) == end) {
        ++cell.index;
      } else {
        cell.ranks.assign(begin, end);
      }
    }
  }
  const int size = static_cast<int>(cell.ranks.size());
  cell.self = static_cast<int>(std::ranges::find(cell.ranks, rank) - cell.ranks.begin());
  // Each member's first choice is the next, so that lightly loaded clients do not meet at one server.
  for (int step = 1; step < std::max(size, 2); ++step) cell.servers.push_back((cell.self + step) % size);
  cell.clients = cell.servers;
  cell.clients_per_server = static_cast<int>(cell.clients.size());
  return cell;
}

/// Servers and clients are each dealt round the cells, so that a cell has one server or one client.
Cell dedicated_cell(int clients, int ranks, int rank) {
  const int servers = ranks - clients;
  const int cells = std::min(clients, servers);
  Cell cell{.index = (rank < servers ? rank : rank - servers) % cells};
  for (int server = cell.index; server < servers; server += cells) cell.ranks.push_back(server);
  const int cell_servers = static_cast<int>(cell.ranks.size());
  for (int client = servers + cell.index; client < ranks; client += cells) cell.ranks.push_back(client);
  const int size = static_cast<int>(cell.ranks.size());
  cell.self = static_cast<int>(std::ranges::find(cell.ranks, rank) - cell.ranks.begin());
  cell.clients_per_server = size - cell_servers;
  if (rank < servers) {
    for (int member = cell_servers; member < size; ++member) cell.clients.push_back(member);
  } else {
    for (int member = 0; member < cell_servers; ++member) cell.servers.push_back(member);
    cell.load_share = static_cast<double>(cell_servers) / servers / cell.clients_per_server;
  }
  return cell;
}

Cell cell_of_member(records::Placement placement, int clients, std::span<const int> nodes, int rank) {
  const int ranks = static_cast<int>(nodes.size());
  if (placement == records::Placement::spread) return spread_cell(nodes, rank);
  if (placement == records::Placement::clients) return dedicated_cell(clients, ranks, rank);
  return {.index = rank, .ranks = {rank}, .servers = {0}, .clients = {0}, .load_share = 1.0 / ranks};
}

/// Ranks of one node stay together as far as they can, however the launcher dealt them out.
std::vector<std::vector<int>> copies(std::span<const int> nodes, int servers,
                                     const models::ParallelLayout& layout) {
  std::vector<int> order(servers);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int rank) { return std::pair(nodes[rank], rank); });
  std::vector<std::vector<int>> groups;
  for (auto first = order.begin(); first != order.end(); first += layout.ranks())
    groups.emplace_back(first, first + layout.ranks());
  std::ranges::sort(groups);
  return groups;
}

}  // namespace

Cell find_cell(records::Placement placement, int clients, std::span<const int> nodes, int rank,
               const models::ParallelLayout& layout) {
  const int ranks = static_cast<int>(nodes.size());
  std::vector<int> members;
  Cell own{.ranks = {rank}};
  for (int index = 0; const std::vector<int>& copy : copies(nodes, ranks - clients, layout)) {
    for (int replica = 0; replica < layout.expert.count; ++replica)
      members.push_back(copy[replica * layout.tensor.count]);
    if (const auto found = std::ranges::find(copy, rank); found != copy.end()) {
      own.copy = copy;
      own.copy_index = index;
      own.layout = layout.at(static_cast<int>(found - copy.begin()));
    }
    ++index;
  }
  std::ranges::sort(members);
  for (int client = ranks - clients; client < ranks; ++client) members.push_back(client);
  std::vector<int> member_nodes(members.size());
  std::ranges::transform(members, member_nodes.begin(), [&](int member) { return nodes[member]; });

  const int member = own.computes() ? own.leader() : rank;
  const auto place = static_cast<int>(std::ranges::find(members, member) - members.begin());
  Cell cell = cell_of_member(placement, clients, member_nodes, place);
  own.index = cell.index;
  if (member != rank) return own;
  for (int& entry : cell.ranks) entry = members[entry];
  cell.copy = std::move(own.copy);
  cell.copy_index = own.copy_index;
  cell.layout = own.layout;
  return cell;
}

}  // namespace hpinfer::serving

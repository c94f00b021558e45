// The runs of a graph's nodes that a GPU may compute together.
#pragma once

#include <vector>

#include "kernels/fusion.hpp"
#include "models/graph.hpp"

namespace hpinfer::engine {

/// Neighbouring nodes, of whose outputs only the last is read afterwards.
struct NodeRun {
  models::Tensor first = 0;
  models::Tensor last = 0;

  [[nodiscard]] bool holds(models::Tensor node) const { return first <= node && node <= last; }
  bool operator==(const NodeRun&) const = default;
};

struct FusibleRun {
  kernels::FusionKind kind;
  NodeRun nodes;
};

/// In order, and apart from each other.
std::vector<FusibleRun> fusible_runs(const models::Graph& graph);

/// The blocks of convolutions, joined for as long as their largest feature map keeps its size. In a ResNet
/// such a run ends with the block that halves the maps, so only a small one passes on to the next.
/// Its first node reads the only tensor that enters it.
std::vector<NodeRun> feature_map_runs(const models::Graph& graph);

}  // namespace hpinfer::engine

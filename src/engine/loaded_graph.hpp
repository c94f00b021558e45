// A graph's ops with their weights on a backend, from which the launch of each bucket is made.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/node_runs.hpp"
#include "models/graph.hpp"

namespace hpinfer::engine {

/// The operands of a node, apart from the scratch.
using Wiring = std::function<kernels::Operands(models::Tensor node)>;

class LoadedGraph {
 public:
  /// `graph` and `backend` outlive it.
  LoadedGraph(const models::Graph& graph, kernels::Backend& backend, Heartbeat heartbeat);

  [[nodiscard]] bool on_gpu() const { return gpu_; }
  /// Comes before `prepare` for these. Buckets that are ready keep the scratch that they were prepared with.
  void reserve_scratch(std::span<const kernels::Shape> buckets);
  /// A step for each node. On a GPU each runs before the next is prepared, which is thus tuned on real
  /// activations. The host has no plans to warm, and running every bucket there would take minutes, so only
  /// the first runs, which starts its threads. Where nodes run together, the last one's step does it all.
  [[nodiscard]] std::vector<kernels::Launch> prepare(const kernels::Shape& bucket, const Wiring& wiring,
                                                     kernels::Stream& stream);
  /// On a GPU the launch runs once, which uploads its graph.
  [[nodiscard]] kernels::Launch combine(std::vector<kernels::Launch> steps, kernels::Stream& stream);

 private:
  // All of these give or change a step for each node of `run`.
  std::vector<kernels::Launch> prepare_nodes(const NodeRun& run, const kernels::Shape& bucket,
                                             const Wiring& wiring, kernels::Stream& stream);
  void try_fusion(const FusibleRun& run, const kernels::Shape& bucket, const Wiring& wiring,
                  std::span<kernels::Launch> steps, kernels::Stream& stream);
  void try_sub_batches(const NodeRun& run, const kernels::Shape& bucket, const Wiring& wiring,
                       std::span<kernels::Launch> steps, kernels::Stream& stream);
  kernels::Launch in_sub_batches(const NodeRun& run, int samples, int size, const Wiring& wiring,
                                 kernels::Stream& stream);
  [[nodiscard]] kernels::Operands operands(models::Tensor node, const Wiring& wiring) const;

  const models::Graph& graph_;
  kernels::Backend& backend_;
  Heartbeat heartbeat_;
  bool gpu_;
  bool has_run_ = false;
  std::vector<FusibleRun> fusible_runs_;
  std::vector<kernels::Buffer> scratch_;
  kernels::Buffer sub_batch_room_;
  std::vector<std::unique_ptr<kernels::Layer>> layers_;
};

struct WeightBytes {
  std::size_t all = 0;
  std::size_t largest_op = 0;  ///< on its way in, which in 8 bits is through fp32
};
WeightBytes weight_bytes(const models::Graph& graph);

/// For the plans and fixed workspaces of a backend's libraries.
inline constexpr std::size_t library_bytes = 256'000'000;

}  // namespace hpinfer::engine

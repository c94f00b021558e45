// A run of convolutions takes its batch a few images at a time, so that its feature maps stay in the L2
// cache.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/buffer_plan.hpp"
#include "engine/node_runs.hpp"

namespace hpinfer::engine {

/// The powers of two that divide the batch, and at which the maps of `run` take between a quarter and all of
/// the cache. A cache of two partitions holds some lines twice, so the largest need not be the best.
std::vector<int> sub_batch_sizes(const models::Graph& graph, const NodeRun& run, int samples,
                                 std::size_t cache_bytes);

/// Tells runs and batches apart in a tuning table.
std::string sub_batch_key(const models::Graph& graph, const NodeRun& run, int samples);

/// Where the tensors of each sub-batch lie. Those that enter and leave the run are parts of the batch's. The
/// others all share one small room, which is thus written again before the cache would write it back.
class SubBatchLayout {
 public:
  /// `graph` outlives it. `room` has the bytes of the cache, and `size` is one of the `sub_batch_sizes`.
  SubBatchLayout(const models::Graph& graph, const NodeRun& run, int size, std::byte* room);

  /// From the operands that `node` has for the whole batch.
  [[nodiscard]] kernels::Operands operands(models::Tensor node, kernels::Operands whole,
                                           int first_sample) const;

 private:
  const models::Graph& graph_;
  NodeRun run_;
  BufferPlan plan_;
  std::byte* room_;
};

}  // namespace hpinfer::engine

// Places a graph's tensors in one block of memory, where those that are never live together share room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/node_runs.hpp"
#include "kernels/backend.hpp"
#include "models/graph.hpp"

namespace hpinfer::engine {

using kernels::aligned;

/// Request, checksums, answer and choices are not here: each batch in flight has its own.
struct BufferPlan {
  std::vector<std::size_t> offsets;  ///< by tensor; multiples of 256
  /// Those of a tensor's wide copy, or of the tensor itself where it has none.
  std::vector<std::size_t> wide_offsets;
  std::size_t bytes = 0;
};

/// The host's convolutions are quickest where they add to their residual in place. A GPU's cannot, since
/// tuning runs an op many times. For that reason, what enters a `NodeRun` is also kept until its end.
enum class Residuals : std::uint8_t { kept, overwritten };

/// The plan also holds for every shape that is smaller than `shape`.
BufferPlan plan_buffers(const models::Graph& graph, const kernels::Shape& shape,
                        Residuals residuals = Residuals::kept);

/// The same on a GPU, for only those tensors that do not leave `run`.
BufferPlan plan_inner_buffers(const models::Graph& graph, const kernels::Shape& shape, const NodeRun& run);

}  // namespace hpinfer::engine

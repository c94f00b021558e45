// The keys and values of one rank's layers.
#pragma once

#include <cstddef>
#include <vector>

#include "models/graph.hpp"

namespace hpinfer::engine {

/// Each attention has a block of its own, and a page has the same number in all of them.
class KvCache {
 public:
  KvCache(const models::Graph& graph, kernels::Device& device) {
    for (const models::Node& node : graph.nodes) {
      const std::size_t bytes = bytes_needed(node);
      blocks_.push_back(bytes > 0 ? device.allocate(bytes) : kernels::Buffer());
    }
  }

  static std::size_t bytes_needed(const models::Node& node) {
    const auto* attention = std::get_if<kernels::PagedAttention>(&node.op);
    if (attention == nullptr) return 0;
    return size_of(node.formats.cache_type()) * attention->cache_pages * attention->page_elements();
  }

  /// Null unless the node is an attention.
  [[nodiscard]] void* of(models::Tensor node) const { return blocks_[node].data(); }

 private:
  std::vector<kernels::Buffer> blocks_;  ///< by node
};

}  // namespace hpinfer::engine

// How one copy of a language model is spread over ranks.
#pragma once

#include <compare>

namespace hpinfer::models {

/// One of `count` parts.
struct Share {
  int index = 0;
  int count = 1;

  [[nodiscard]] bool is_first() const { return index == 0; }
  [[nodiscard]] bool is_last() const { return index == count - 1; }
  auto operator<=>(const Share&) const = default;
};

/// One rank's place in a copy. The ranks with one `expert` share form a replica, which has its own requests.
struct ParallelLayout {
  Share tensor;  ///< of the heads, the inner widths and the vocabulary
  Share expert;  ///< of each layer's experts
  Share stage;   ///< of the layers

  [[nodiscard]] int ranks() const { return tensor.count * expert.count * stage.count; }
  [[nodiscard]] int ranks_per_replica() const { return tensor.count * stage.count; }
  /// Counts through a copy. Those that exchange most often are next to each other.
  [[nodiscard]] int place() const {
    return (stage.index * expert.count + expert.index) * tensor.count + tensor.index;
  }
  [[nodiscard]] int place_in_replica() const { return stage.index * tensor.count + tensor.index; }
  /// The same layout, from another `place`.
  [[nodiscard]] ParallelLayout at(int other) const {
    return {{other % tensor.count, tensor.count},
            {other / tensor.count % expert.count, expert.count},
            {other / (tensor.count * expert.count), stage.count}};
  }
  auto operator<=>(const ParallelLayout&) const = default;
};

constexpr ParallelLayout layout_of(int tensor, int expert = 1, int stages = 1) {
  return {{0, tensor}, {0, expert}, {0, stages}};
}

}  // namespace hpinfer::models

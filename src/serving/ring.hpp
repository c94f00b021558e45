#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <span>
#include <stdexcept>
#include <utility>

#include "kernels/device.hpp"

namespace hpinfer::serving {

/// Hands out runs of a buffer, and takes them back in the same order. Runs follow each other where they can,
/// so that a batch of several is copied at once. `take` succeeds while the runs in use, the new one among
/// them, leave room for one more of the largest.
class Ring {
 public:
  Ring() = default;
  explicit Ring(kernels::Buffer memory) : memory_(std::move(memory)), extent_(memory_.size()) {}

  /// Later runs come from the first `bytes` alone, which a cache may then hold.
  void confine_to(std::size_t bytes) { extent_ = std::min(bytes, memory_.size()); }

  [[nodiscard]] std::span<std::byte> take(std::size_t size) {
    std::size_t begin = 0;
    std::size_t limit = extent_;
    if (!in_use_.empty()) {
      const std::size_t oldest = in_use_.front().begin;
      begin = in_use_.back().end;
      if (begin > oldest && begin + size > limit) begin = 0;
      if (begin <= oldest) limit = oldest;
    }
    if (begin + size > limit) throw std::logic_error("a client sent more than its credit allows");
    in_use_.push_back({begin, begin + size});
    return memory_.bytes().subspan(begin, size);
  }

  void release_oldest() { in_use_.pop_front(); }

 private:
  struct Run {
    std::size_t begin;
    std::size_t end;
  };

  kernels::Buffer memory_;
  std::size_t extent_ = 0;
  std::deque<Run> in_use_;
};

}  // namespace hpinfer::serving

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernels/device.hpp"
#include "models/model.hpp"

namespace hpinfer::models {

/// The requests that a client draws from, end to end in pinned host memory, so that a run of them is sent
/// without a copy. Entry 0 is a check sample, and check samples recur at an odd interval so that they visit
/// every place in a batch.
class SamplePool {
 public:
  struct Entry {
    std::size_t offset = 0;
    std::uint32_t bytes = 0;
    int check_sample = -1;  ///< its place in `Model::check_samples`, or -1
    std::uint64_t checksum = 0;
    double flops = 0;
    std::size_t output_floats = 0;
    int sample = -1;  ///< the number that it was made from; -1 for a check sample
  };
  using Source = std::function<std::vector<std::byte>(int sample)>;

  /// Of the model's seeded samples. The model outlives the pool.
  SamplePool(const Model& model, kernels::Device& device);
  SamplePool(const Model& model, kernels::Device& device, std::span<const int> samples, const Source& source);
  /// Replaces the entries with up to `room()` samples, and the check samples among them.
  void fill(std::span<const int> samples, const Source& source);
  [[nodiscard]] int room() const;
  /// An upper limit on the host memory that a pool takes.
  static std::size_t bytes_needed(const Model& model);

  [[nodiscard]] int size() const { return static_cast<int>(entries_.size()); }
  [[nodiscard]] const Entry& operator[](int index) const { return entries_[static_cast<std::size_t>(index)]; }
  /// first + count <= size()
  [[nodiscard]] std::span<const std::byte> run(int first, int count) const {
    const Entry& last = (*this)[first + count - 1];
    const std::size_t begin = (*this)[first].offset;
    return memory_.bytes().subspan(begin, last.offset + last.bytes - begin);
  }

 private:
  void append(std::span<const std::byte> request, int check_sample, int sample);

  const Model* model_;
  std::vector<std::vector<std::byte>> check_samples_;
  std::vector<Entry> entries_;
  kernels::Buffer memory_;
};

}  // namespace hpinfer::models

// Puts weights on the GPU in the precision asked for: seeded ones are made there, others come in chunks.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cuda {

using SharedBuffer = std::shared_ptr<const Buffer>;

class Uploader {
 public:
  explicit Uploader(Device& device);

  /// `count` elements, which are in place on return. They are zeros where the op has no such tensor.
  [[nodiscard]] SharedBuffer upload(const Weights& weights, std::int64_t count, DataType type);

  /// One of several tensors that lie end to end in one allocation.
  struct Part {
    const Weights* weights = nullptr;
    std::int64_t count = 0;
    int rows = 1;
  };
  [[nodiscard]] SharedBuffer upload(std::span<const Part> parts, DataType type);

  struct Scaled {
    SharedBuffer elements;
    std::vector<float> scales;  ///< by row
  };
  /// Weights of `rows` equal rows in an 8-bit type, by `weight_scales`.
  [[nodiscard]] Scaled upload_scaled(const Weights& weights, int rows, DataType type);
  [[nodiscard]] Scaled upload_scaled(std::span<const Part> parts, DataType type);

  template <class T>
  [[nodiscard]] SharedBuffer upload(const std::vector<T>& values) {
    return upload_bytes(std::as_bytes(std::span(values)));
  }

 private:
  SharedBuffer upload_bytes(std::span<const std::byte> bytes);
  SharedBuffer allocate_for(std::span<const Part> parts, DataType type);
  void write(const Weights& weights, std::byte* to, DataType type);
  void generate_blocks(const Weights& weights, std::byte* to, DataType type);
  void copy_chunks(const Weights& weights, std::byte* to, DataType type);

  Device* device_;
  std::unique_ptr<Stream> stream_;
  Buffer pinned_;
  Buffer unrounded_;
};

}  // namespace hpinfer::kernels::cuda

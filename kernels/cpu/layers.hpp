// The cpu backend's ops.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "kernels/backend.hpp"

namespace hpinfer::kernels::cpu {

struct Context {
  Device* device = nullptr;
  Formats formats;

  [[nodiscard]] int threads() const { return device->info().processors; }
};

/// Zeroes the rows of the output that the batch leaves unused.
inline void clear_unused_rows(const Shape& shape, const Operands& operands, std::size_t row_bytes) {
  auto* output = static_cast<std::byte*>(operands.output);
  std::fill(output + operands.starts[shape.samples] * row_bytes, output + shape.rows * row_bytes,
            std::byte{0});
}

std::unique_ptr<Layer> load(const Conv& op, const Context& context);
std::unique_ptr<Layer> load(const ImageConv& op, const Context& context);
std::unique_ptr<Layer> load(const MaxPool& op, const Context& context);
std::unique_ptr<Layer> load(const AveragePool& op, const Context& context);
std::unique_ptr<Layer> load(const Linear& op, const Context& context);
std::unique_ptr<Layer> load(const LayerNorm& op, const Context& context);
std::unique_ptr<Layer> load(const Attention& op, const Context& context);
/// What `load` gives where our own kernel does not suit.
std::unique_ptr<Layer> load_on_library(const Attention& op, const Context& context);
std::unique_ptr<Layer> load(const TokenEmbed& op, const Context& context);
std::unique_ptr<Layer> load(const RmsNorm& op, const Context& context);
std::unique_ptr<Layer> load(const GatedSilu& op, const Context& context);
std::unique_ptr<Layer> load(const PagedAttention& op, const Context& context);
std::unique_ptr<Layer> load(const Experts& op, const Context& context);

}  // namespace hpinfer::kernels::cpu

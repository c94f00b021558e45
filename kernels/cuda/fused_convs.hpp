// Kernels that do several ops of a ResNet, and keep the feature maps between them on the chip.
#pragma once

#include <optional>

#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// A convolution with its addresses.
struct WiredConv {
  ConvProblem problem;
  Arguments arguments;
};

struct PooledStem {
  const ImageConv* op = nullptr;
  WiredConv folded;        ///< but its input is the images, and its output the pool's
  float pixel_factor = 1;  ///< from a normalised pixel to its element
};

struct Bottleneck {
  std::optional<WiredConv> projection;
  WiredConv reduce;
  WiredConv spatial;
  WiredConv expand;
};

// The plans hold the addresses, and ignore their arguments. There are none for other widths than those of
// ResNet-50's stem and first stage, whose weights fit into shared memory.
Candidates pooled_stem_plans(const PooledStem& stem, const DeviceInfo& gpu);
Candidates bottleneck_plans(const Bottleneck& block, const DeviceInfo& gpu);

}  // namespace hpinfer::kernels::cuda

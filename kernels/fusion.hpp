// Neighbouring ops that a backend may compute together, so that fewer bytes pass through memory.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/formats.hpp"
#include "kernels/ops.hpp"

namespace hpinfer::kernels {

class Layer;

enum class FusionKind : std::uint8_t {
  pooled_stem,      ///< an `ImageConv` and its `MaxPool`
  bottleneck,       ///< a shortcut's `Conv` if it has one, and `Conv`s of 1 x 1, 3 x 3 and 1 x 1 with it
  gated_product,    ///< a `Linear` and its `GatedSilu`
  rotated_product,  ///< a `Linear` and its `PagedAttention`
};

struct FusedOp {
  const Op* op = nullptr;
  Formats formats;
  Layer* layer = nullptr;  ///< as the backend loaded it
  Operands operands;
};

/// No later op reads any output but the last, and the first op's input overlaps none of the outputs.
struct Fusion {
  FusionKind kind = FusionKind::pooled_stem;
  Shape shape;
  std::vector<FusedOp> ops;
};

}  // namespace hpinfer::kernels

// Our own attention on tensor cores for samples of many rows, packed or paged.
#pragma once

#include <cstdint>

#include "kernels/cuda/output.hpp"

namespace hpinfer::kernels::cuda {

struct Flash {
  DataType type = DataType::fp16;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float log2_scale = 0;  ///< of the scores, for a softmax in powers of 2
  Shape shape;
  /// With a cache it is a `PagedAttention` of its samples of several rows, whose input is the turned queries
  /// alone. Without one it is an `Attention`, and zeroes the unused rows.
  Operands operands;
  int pages_per_sample = 0;
  Output output;
  int strips = 2;              ///< of 16 queries, for each warp: 2, or without a cache 1
  DataType cache_type = type;  ///< or fp8
  float value_scale = 1;       ///< of values in fp8; the scales of queries and keys are part of `log2_scale`
};

/// Whether there is a kernel for this type, head size and kind on this GPU.
[[nodiscard]] bool has_flash(DataType type, int head_size, bool paged);
void attend_flash(const Flash& flash, Stream& stream);

constexpr int fp8_flash_head = 64;

// An `Attention` with heads of that size, whose input and output are in fp8. Only Hopper has warpgroups, and
// its warps only emulate fp8.
void attend_fp8_by_warps(const Flash& flash, Stream& stream);
void attend_fp8_by_warpgroups(const Flash& flash, Stream& stream);

}  // namespace hpinfer::kernels::cuda

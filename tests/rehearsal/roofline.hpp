// How long an H100 takes for an op. The figures are those of docs/reference/performance.md.
#pragma once

#include <optional>

#include "kernels/ops.hpp"

namespace hpinfer::rehearsal {

inline constexpr double gemm_flops_per_s = 696e12;
inline constexpr double memory_bytes_per_s = 3.1e12;

/// In 16 bits: its arithmetic or its memory traffic, whichever takes longer. Attention reads the lengths.
double roofline_s(const kernels::Op& op, const kernels::Shape& shape, const kernels::Operands& operands);

/// If `op` opens one of the three scored models: that model's measured time over the sum of its rooflines.
std::optional<double> slowdown_of_model_opened_by(const kernels::Op& op);

}  // namespace hpinfer::rehearsal

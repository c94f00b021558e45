// The cases that every backend must get right.
#pragma once

#include <vector>

#include "kernels/conformance/op_case.hpp"

namespace hpinfer::kernels::conformance {

/// Inputs and weights are exact in `precision`, so that a difference from the reference is the op's own.
/// In 8 bits these are the cases that have such a tensor, and their wide values are those of bf16.
std::vector<OpCase> op_cases(DataType precision);

// What a run has only on request, so it is not among `op_cases`.

/// `Attention` that reads fp8.
std::vector<OpCase> fp8_attention_cases();
/// `PagedAttention` with a cache in fp8, beside any precision.
std::vector<OpCase> fp8_cache_cases(DataType precision);

}  // namespace hpinfer::kernels::conformance

// The reference backend's ops, as plans in place of those of cuDNN and cuBLASLt.
#pragma once

#include "kernels/cuda/libraries.hpp"

namespace hpinfer::kernels::cuda {

/// Zeros where `data` is null. The emulator's device memory is the host's.
Weights weights_at(const void* data, std::int64_t count, DataType type);

// Their work is queued as a kernel would be, so that a graph can capture it.
KernelPlan reference_plan(const ConvProblem& problem);
KernelPlan reference_plan(const GatedProblem& problem, UpValues up_values);
KernelPlan reference_plan(const IntegerProduct& problem);
KernelPlan reference_plan(const AttentionProblem& problem);
KernelPlan reference_plan(const GroupedProblem& problem);
KernelPlan reference_double_product(std::int64_t order);

}  // namespace hpinfer::kernels::cuda

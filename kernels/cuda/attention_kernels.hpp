// Our own kernels for attention on packed sequences.
#pragma once

#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// Goes before a plan of cuDNN, and before `attend_in_tiles`. It writes the `RaggedIndex`, and zeros to the
/// output's unused rows, which no plan writes: they could hold another op's bytes, and a NaN in a masked
/// value spreads as 0 x NaN.
void index_sequences(const AttentionProblem& problem, const Arguments& arguments, Stream& stream);

/// In fp32 arithmetic, for any GPU, wide precision and head size.
void attend_in_tiles(const AttentionProblem& problem, const Arguments& arguments, Stream& stream);

}  // namespace hpinfer::kernels::cuda

// Passes of our own before and after the libraries' integer products.
#pragma once

#include <cstdint>

#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// Writes the problem's uint8 `images` as int8, with their padding, less `unsigned_shift`.
void copy_as_signed(const ConvProblem& problem, const void* images, void* copy, Stream& stream);

/// Writes the problem's output from its bare `sums`.
void finish_integer_sums(const ConvProblem& problem, const std::int32_t* sums, const Arguments& arguments,
                         Stream& stream);

}  // namespace hpinfer::kernels::cuda

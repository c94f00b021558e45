// A `Linear` and the `GatedSilu` after it, as one problem.
#pragma once

#include <string>

#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// output = silu(input * transpose(gate)) * (input * transpose(up))
///
/// A plan's `Arguments` are the product's, with these differences: `Operands::output` and
/// `Scales::output_factor` are the gated output's, and `Operands::wide_output` has room for the product's
/// own output, which a plan may use as it likes.
struct GatedProblem {
  ConvProblem product;  ///< without bias, residual and activation; its channels are [gate, up][width]
  DataType output_type = DataType::fp16;

  [[nodiscard]] constexpr int width() const { return product.out_channels / 2; }
  [[nodiscard]] std::string key() const {
    return std::string("gated to ") + name_of(output_type) + " " + product.key();
  }
};

}  // namespace hpinfer::kernels::cuda

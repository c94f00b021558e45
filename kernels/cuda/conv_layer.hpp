// The layers of convolutions and matrix products, whose weights a fused kernel may use too.
#pragma once

#include <vector>

#include "kernels/cuda/context.hpp"
#include "kernels/cuda/fused_convs.hpp"

namespace hpinfer::kernels::cuda {

class ConvLayer final : public Layer {
 public:
  /// `problem` is that of any shape.
  ConvLayer(const ConvProblem& problem, const Weights& weight, const Weights& bias, const Formats& formats,
            Context& context);

  std::size_t scratch_bytes(const Shape& /*shape*/) const override { return workspace_bytes; }
  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override;

  [[nodiscard]] WiredConv wired(const Shape& shape, const Operands& operands) const;
  /// It may tune, as `prepare` does.
  [[nodiscard]] KernelPlan plan(const WiredConv& conv, Stream& stream) const;
  /// For `Trial::timed_weights`.
  [[nodiscard]] std::vector<const void*> timed_weights(const ConvProblem& problem) const;
  /// The same scales, for a plan that writes a later op's output.
  [[nodiscard]] Scales scales_with(const Format& output);

 private:
  ConvProblem unshaped_;
  Context& context_;
  SharedBuffer weight_;
  SharedBuffer bias_;
  SharedBuffer shift_sums_;
  std::vector<float> sum_scales_;  ///< empty unless in 8 bits
  float residual_scale_;
  std::map<float, SharedBuffer> uploaded_scales_;  ///< by the output's factor, which follows them
  Scales scales_;
};

/// The folded images lie in the scratch memory, after the workspace.
class ImageConvLayer final : public Layer {
 public:
  ImageConvLayer(const ImageConv& op, const Formats& formats, Context& context);

  std::size_t scratch_bytes(const Shape& shape) const override;
  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override;

  [[nodiscard]] const ConvLayer& folded_conv() const { return conv_; }

 private:
  ImageConv op_;
  Formats pixels_;  ///< of the folding
  ConvLayer conv_;
};

}  // namespace hpinfer::kernels::cuda

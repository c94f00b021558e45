// How 8-bit images become the input of their `folded` convolution.
#pragma once

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

struct Fold {
  /// `problem` is that of `folded(op)`.
  Fold(const ImageConv& op, const ConvProblem& problem)
      : image_size(op.conv.in_size),
        stride(op.conv.stride),
        padding(op.conv.padding),
        size(problem.in_size),
        channels(problem.in_channels) {
    for (int colour = 0; colour < 3; ++colour) {
      scale[colour] = 1.0F / (255.0F * op.deviation[colour]);
      shift[colour] = -op.mean[colour] / op.deviation[colour];
    }
  }

  __device__ float normalise(std::uint8_t byte, int colour) const {
    // Indexing by a variable would move the arrays out of registers.
    if (colour == 0) return byte * scale[0] + shift[0];
    return colour == 1 ? byte * scale[1] + shift[1] : byte * scale[2] + shift[2];
  }

  int image_size;
  int stride;
  int padding;
  int size;      ///< of a folded image
  int channels;  ///< of a folded image
  std::array<float, 3> scale{};
  std::array<float, 3> shift{};
};

}  // namespace hpinfer::kernels::cuda

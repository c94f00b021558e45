// A matrix product as cuBLASLt describes it. Descriptors can be made and read without a GPU.
#pragma once

#include <cublasLt.h>

#include "kernels/cuda/libraries.hpp"
#include "kernels/cuda/owned.hpp"

namespace hpinfer::kernels::cuda {

/// Read in column order, as cuBLASLt does, the row-major output is D = transpose(A) * B + beta * C.
/// That is the form whose bias runs along the output channels, and the one that 8-bit kernels need.
struct Matmul {
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  explicit Matmul(const ConvProblem& problem);
  explicit Matmul(const IntegerProduct& problem);
  /// Its second factor takes the place of the weights, and its first that of the input.
  explicit Matmul(const DoubleProduct& op);

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
  Layout weight;  ///< A
  Layout input;   ///< B
  Layout added;   ///< C: the residual, which is never in 8 bits
  Layout output;  ///< D
  float beta;

 private:
  struct BareTypes {
    cublasComputeType_t compute;
    cudaDataType_t factors;
    cudaDataType_t sums;
  };

  /// A product that writes its bare sums.
  Matmul(const BareTypes& types, std::int64_t samples, std::int64_t depth, std::int64_t channels);
};

}  // namespace hpinfer::kernels::cuda

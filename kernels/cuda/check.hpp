// Turns the CUDA runtime's error codes into exceptions.
#pragma once

#include <cuda_runtime_api.h>

namespace hpinfer::kernels::cuda {

/// Throws unless `status` is success: OutOfMemory, or else DeviceError. The message names `call`.
void check(cudaError_t status, const char* call);

}  // namespace hpinfer::kernels::cuda

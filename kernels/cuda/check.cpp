#include "kernels/cuda/check.hpp"

#include <fmt/format.h>

#include "kernels/device.hpp"

namespace hpinfer::kernels::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  const auto message = fmt::format("{}: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw DeviceError(message);
}

}  // namespace hpinfer::kernels::cuda

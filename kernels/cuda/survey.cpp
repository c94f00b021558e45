// Finds the GPUs and opens one.
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/owned.hpp"
#include "kernels/cuda/runtime.hpp"

namespace hpinfer::kernels {
namespace {

using cuda::check;

/// The driver is not linked, so that the program starts on a node without one.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  const cuda::Owned<void*, dlclose> driver(dlopen("libcuda.so.1", RTLD_LAZY));
  void* function = driver ? dlsym(driver.get(), name) : nullptr;
  if (function == nullptr) throw std::runtime_error(fmt::format("{}: {}", name, dlerror()));
  const CUresult status = reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
  if (status != CUDA_SUCCESS)
    throw std::runtime_error(fmt::format("{}: driver error {}", name, static_cast<int>(status)));
}

/// Only this call of the driver promises a MIG instance's own UUID rather than its GPU's.
std::string uuid_digits(int ordinal) {
  CUdevice device = 0;
  call_driver("cuDeviceGet", &device, ordinal);
  CUuuid uuid{};
  call_driver("cuDeviceGetUuid_v2", &uuid, device);
  const auto group = [&](int first, int count) {
    return fmt::format("{:02x}",
                       fmt::join(std::span(reinterpret_cast<unsigned char*>(&uuid) + first, count), ""));
  };
  return fmt::format("{}-{}-{}-{}-{}", group(0, 4), group(4, 2), group(6, 2), group(8, 2), group(10, 6));
}

DeviceInfo describe(int ordinal) {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, ordinal), "cudaGetDeviceProperties");
  const std::string name = gpu.name;
  const bool is_mig = name.find(" MIG ") != std::string::npos;
  return {.name = name,
          .uuid = (is_mig ? "MIG-" : "GPU-") + uuid_digits(ordinal),
          .pci_bus_id = fmt::format("{:04x}:{:02x}:{:02x}.0", gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID),
          .memory_bytes = gpu.totalGlobalMem,
          .compute_capability = gpu.major * 10 + gpu.minor,
          .processors = gpu.multiProcessorCount,
          .cache_bytes = static_cast<std::size_t>(gpu.l2CacheSize)};
}

}  // namespace

bool built_with_cuda() { return true; }

GpuSurvey visible_gpus() {
  try {
    int count = 0;
    check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
    GpuSurvey survey;
    for (int ordinal = 0; ordinal < count; ++ordinal) survey.gpus.push_back(describe(ordinal));
    return survey;
  } catch (const std::runtime_error& error) {
    return {.gpus = {}, .problem = error.what()};
  }
}

std::unique_ptr<Backend> open_cuda(int ordinal) {
  // The libraries bind to the device that this makes current.
  auto device = cuda::open_device(ordinal, describe(ordinal));
  auto cudnn = cuda::open_cudnn(device->info().compute_capability);
  return cuda::make_backend({std::move(device), std::move(cudnn), cuda::open_cublas()});
}

}  // namespace hpinfer::kernels

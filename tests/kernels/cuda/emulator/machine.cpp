#include "tests/kernels/cuda/emulator/machine.hpp"

#include <cuda.h>

#include <array>
#include <cstdlib>
#include <string>

#include "tests/kernels/cuda/emulator/shared_memory.hpp"

namespace emulator {
namespace {

thread_local int current = 0;

struct ErrorText {
  const char* name;
  const char* meaning;
};

/// In the order of `cudaError_t`.
constexpr auto error_texts = std::to_array<ErrorText>(
    {{"cudaSuccess", "no error"},
     {"cudaErrorInvalidValue", "an argument is out of range"},
     {"cudaErrorMemoryAllocation", "out of memory"},
     {"cudaErrorInvalidConfiguration", "no GPU takes this geometry"},
     {"cudaErrorInvalidDevice", "there is no such device"},
     {"cudaErrorInvalidResourceHandle", "the handle is of another device, or not in a state for this call"},
     {"cudaErrorIllegalState", "the stream is not in a state for this call"},
     {"cudaErrorNotReady", "the work has not ended"},
     {"cudaErrorIllegalAddress", "a kernel was given another device's memory"},
     {"cudaErrorLaunchFailure", "unspecified launch failure"},
     {"cudaErrorNotPermitted", "a host function called CUDA"},
     {"cudaErrorStreamCaptureUnsupported", "this call is forbidden during a capture"},
     {"cudaErrorStreamCaptureInvalidated", "an earlier call spoiled the capture"},
     {"cudaErrorStreamCaptureIsolation", "a capture would wait for work outside it"},
     {"cudaErrorStreamCaptureWrongThread", "another thread began the capture"},
     {"cudaErrorCapturedEvent", "the event was last recorded in a capture"}});

bool exists(int device) { return device >= 0 && device < gpu_count(); }

}  // namespace

int gpu_count() {
  const char* const setting = std::getenv("EMULATED_GPUS");
  return setting != nullptr ? std::stoi(setting) : 1;
}

int current_device() { return current; }

}  // namespace emulator

const char* cudaGetErrorName(cudaError_t status) { return emulator::error_texts.at(status).name; }
const char* cudaGetErrorString(cudaError_t status) { return emulator::error_texts.at(status).meaning; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = 13000;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = emulator::gpu_count();
  return cudaSuccess;
}

/// One multiprocessor keeps the probes small. The first bus is that of the fake NVML's GPU.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!emulator::exists(device)) return cudaErrorInvalidDevice;
  *properties = {"emulated GPU", emulator::gpu_bytes, 9, 0, 1, 0, 0x3b + device, 0, 50U << 20U};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, int /*attribute*/, int device) {
  *value = emulator::most_shared_bytes;
  return emulator::exists(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!emulator::exists(device)) return cudaErrorInvalidDevice;
  emulator::current = device;
  return cudaSuccess;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  *uuid = {{'\xe0', static_cast<char>(emulator::node()), static_cast<char>(device)}};
  return CUDA_SUCCESS;
}

// How work gets into a stream, or into the graph that the stream is capturing.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <span>

#include "tests/kernels/cuda/emulator/scheduler.hpp"

namespace emulator {

/// Each launch of a graph runs a copy of `operation`.
cudaError_t submit(cudaStream_t stream, Operation operation);

/// `work` runs as a kernel would. The stream must be of the current device, and so must all memory that
/// `arguments` point to.
cudaError_t launch(cudaStream_t stream, std::span<const std::byte> arguments, std::function<void()> work);

int device_of(cudaStream_t stream);
bool is_capturing(cudaStream_t stream);

/// What any call gives now: the device's error, or a refusal within a host function.
cudaError_t standing_error();
/// The same for a call that may wait for the device, which spoils this thread's capture.
cudaError_t standing_error_for_blocking_call();

}  // namespace emulator

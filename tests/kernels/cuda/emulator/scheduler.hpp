// Runs the work of all streams on one thread, in the order most likely to expose a missing wait: of the
// streams that could go on, the one with the newest work does, and copies start late.
#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace emulator {

using Clock = std::chrono::steady_clock;

struct Operation {
  enum class Kind : std::uint8_t {
    kernel,
    copy,
    polled  ///< a wait or a transfer: it goes on beside other streams' work
  };

  Kind kind;
  std::function<bool()> advance;  ///< true once it has ended
};

struct Queue {
  struct Entry {
    Operation operation;
    Clock::time_point queued;
  };

  std::deque<Entry> entries;  ///< for the scheduler alone
};

void enqueue(const std::shared_ptr<Queue>& queue, Operation operation);

// Both return the device's error.
cudaError_t wait_for(const Queue& queue);
cudaError_t wait_for_all();

/// As on a GPU, all queued work is dropped, and every later call gives this error.
void fail_device(cudaError_t error);
cudaError_t device_error();

}  // namespace emulator

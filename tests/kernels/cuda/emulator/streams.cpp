// Streams, events and graphs.
#include "tests/kernels/cuda/emulator/streams.hpp"

#include <atomic>
#include <cstring>
#include <future>
#include <optional>
#include <utility>
#include <vector>

#include "tests/kernels/cuda/emulator/machine.hpp"
#include "tests/kernels/cuda/emulator/memory.hpp"

using emulator::Clock;
using emulator::Operation;
using emulator::Queue;

/// Each node queues its operation.
struct CUgraphExec_st {
  using Node = std::function<void(const std::shared_ptr<Queue>&)>;

  int device;
  std::vector<Node> nodes;
};

struct CUstream_st {
  int device = emulator::current_device();
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::optional<CUgraphExec_st> capture;
  bool capture_spoiled = false;
};

struct CUevent_st {
  /// The clock's start, until the stream has come so far.
  using Recording = std::shared_ptr<std::atomic<Clock::time_point>>;

  struct State {
    Recording latest;
    bool captured = false;
  };

  int device = emulator::current_device();
  std::shared_ptr<State> state = std::make_shared<State>();
};

namespace emulator {
namespace {

thread_local cudaStream_t capturing = nullptr;
thread_local bool in_host_function = false;

bool is_reached(const CUevent_st::Recording& recording) {
  return !recording || recording->load() != Clock::time_point();
}

cudaError_t spoil(cudaStream_t stream, cudaError_t error) {
  stream->capture_spoiled = true;
  return error;
}

cudaError_t add_node(cudaStream_t stream, CUgraphExec_st::Node node) {
  if (const cudaError_t error = standing_error()) return error;
  if (stream->capture_spoiled) return cudaErrorStreamCaptureInvalidated;
  if (stream->capture) {
    stream->capture->nodes.push_back(std::move(node));
  } else {
    node(stream->queue);
  }
  return cudaSuccess;
}

bool points_to_other_device(std::span<const std::byte> arguments) {
  for (std::size_t offset = 0; offset + sizeof(void*) <= arguments.size(); offset += sizeof(void*)) {
    const void* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), &arguments[offset], sizeof pointer);
    if (device_holding(pointer).value_or(current_device()) != current_device()) return true;
  }
  return false;
}

template <class Handle>
cudaError_t create(Handle** handle, Handle value = {}) {
  if (const cudaError_t error = standing_error()) return error;
  *handle = new Handle(std::move(value));
  return cudaSuccess;
}

/// Work that is queued goes on without the handle.
template <class Handle>
cudaError_t destroy(Handle* handle) {
  delete handle;
  return standing_error();
}

}  // namespace

cudaError_t standing_error() { return in_host_function ? cudaErrorNotPermitted : device_error(); }

cudaError_t standing_error_for_blocking_call() {
  return capturing != nullptr ? spoil(capturing, cudaErrorStreamCaptureUnsupported) : standing_error();
}

int device_of(cudaStream_t stream) { return stream->device; }
bool is_capturing(cudaStream_t stream) { return stream->capture.has_value(); }

cudaError_t submit(cudaStream_t stream, Operation operation) {
  return add_node(stream,
                  [operation = std::move(operation)](const auto& queue) { enqueue(queue, operation); });
}

cudaError_t launch(cudaStream_t stream, std::span<const std::byte> arguments, std::function<void()> work) {
  if (stream->device != current_device()) return cudaErrorInvalidResourceHandle;
  if (points_to_other_device(arguments)) work = [] { fail_device(cudaErrorIllegalAddress); };
  return submit(stream, {Operation::Kind::kernel, [work = std::move(work)] {
                           work();
                           return true;
                         }});
}

}  // namespace emulator

cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 0;
  *highest = -5;
  return emulator::standing_error();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, int /*flags*/, int /*priority*/) {
  return emulator::create(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return emulator::destroy(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int /*flags*/) {
  if (event->state->captured) return stream->capture ? cudaSuccess : cudaErrorCapturedEvent;
  if (stream->capture) return emulator::spoil(stream, cudaErrorStreamCaptureIsolation);
  return emulator::submit(stream, {Operation::Kind::polled, [recording = event->state->latest] {
                                     return emulator::is_reached(recording);
                                   }});
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture) return emulator::spoil(stream, cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t error = emulator::standing_error_for_blocking_call()) return error;
  return emulator::wait_for(*stream->queue);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* data) {
  const auto call = [=] {
    emulator::in_host_function = true;
    function(data);
  };
  return emulator::submit(stream,
                          {Operation::Kind::polled, [call, running = std::shared_future<void>()]() mutable {
                             if (!running.valid()) running = std::async(std::launch::async, call);
                             return running.wait_for(Clock::duration::zero()) == std::future_status::ready;
                           }});
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return emulator::create(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return emulator::destroy(event); }

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (const cudaError_t error = emulator::standing_error_for_blocking_call()) return error;
  if (event->state->captured) return cudaErrorCapturedEvent;
  return emulator::is_reached(event->state->latest) ? cudaSuccess : cudaErrorNotReady;
}

/// Only an external record becomes a node of a graph, and there is none outside a capture.
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
  const bool external = flags == cudaEventRecordExternal;
  if (external && !stream->capture) return cudaErrorIllegalState;
  if (stream->capture && !external) {
    event->state->captured = true;
    return cudaSuccess;
  }
  return emulator::add_node(stream, [state = event->state](const auto& queue) {
    *state = {.latest = std::make_shared<std::atomic<Clock::time_point>>()};
    emulator::enqueue(queue, {Operation::Kind::polled, [recording = state->latest] {
                                *recording = Clock::now();
                                return true;
                              }});
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->state->latest || !end->state->latest || start->device != end->device)
    return cudaErrorInvalidResourceHandle;
  for (cudaEvent_t event : {start, end}) {
    if (const cudaError_t error = cudaEventQuery(event)) return error;
  }
  const std::chrono::duration<float, std::milli> elapsed =
      end->state->latest->load() - start->state->latest->load();
  *milliseconds = elapsed.count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int /*mode*/) {
  if (const cudaError_t error = emulator::standing_error()) return error;
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = CUgraphExec_st{.device = stream->device};
  emulator::capturing = stream;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return emulator::standing_error();
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->capture) return cudaErrorIllegalState;
  if (emulator::capturing != stream) return cudaErrorStreamCaptureWrongThread;
  emulator::capturing = nullptr;
  CUgraphExec_st captured = *std::exchange(stream->capture, std::nullopt);
  if (std::exchange(stream->capture_spoiled, false)) return cudaErrorStreamCaptureInvalidated;
  return emulator::create(graph, std::move(captured));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, int /*flags*/) {
  return emulator::create(instance, *graph);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return emulator::destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return emulator::destroy(instance); }

cudaError_t cudaGraphUpload(cudaGraphExec_t instance, cudaStream_t stream) {
  return instance->device == stream->device ? emulator::standing_error() : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  if (stream->capture) return emulator::spoil(stream, cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t error = cudaGraphUpload(instance, stream)) return error;
  for (const CUgraphExec_st::Node& node : instance->nodes) node(stream->queue);
  return cudaSuccess;
}

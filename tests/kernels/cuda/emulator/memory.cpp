#include "tests/kernels/cuda/emulator/memory.hpp"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tests/kernels/cuda/emulator/machine.hpp"
#include "tests/kernels/cuda/emulator/streams.hpp"

namespace emulator {
namespace {

struct Block {
  std::uintptr_t end;
  std::optional<int> device;  ///< empty: pinned
};

std::mutex blocks_mutex;
std::map<std::uintptr_t, Block> blocks;  ///< by their start

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// Empty for pageable memory.
std::optional<Block> block_of(const void* address) {
  const std::scoped_lock lock(blocks_mutex);
  const auto after = blocks.upper_bound(number_of(address));
  if (after == blocks.begin() || std::prev(after)->second.end <= number_of(address)) return std::nullopt;
  return std::prev(after)->second;
}

bool overruns(const void* address, std::size_t bytes) {
  const std::optional<Block> block = block_of(address);
  return block && number_of(address) + bytes > block->end;
}

std::size_t free_bytes() {
  const std::scoped_lock lock(blocks_mutex);
  std::size_t free = gpu_bytes;
  for (const auto& [start, block] : blocks) free -= block.device == current_device() ? block.end - start : 0;
  return free;
}

/// Fresh memory reads as NaN.
cudaError_t allocate(void** memory, std::size_t bytes, std::optional<int> device) {
  if (const cudaError_t error = standing_error_for_blocking_call()) return error;
  if ((device && bytes > free_bytes()) || posix_memalign(memory, 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xFF, bytes);
  const std::scoped_lock lock(blocks_mutex);
  blocks[number_of(*memory)] = {number_of(*memory) + bytes, device};
  return cudaSuccess;
}

cudaError_t release(void* memory, bool of_device) {
  if (const cudaError_t error = standing_error_for_blocking_call()) return error;
  const cudaError_t status = wait_for_all();
  const std::scoped_lock lock(blocks_mutex);
  const auto block = blocks.find(number_of(memory));
  if (block == blocks.end() || block->second.device.has_value() != of_device) return cudaErrorInvalidValue;
  blocks.erase(block);
  std::free(memory);
  return status;
}

cudaError_t submit_copy(cudaStream_t stream, std::function<void()> copy) {
  return submit(stream, {Operation::Kind::copy, [copy = std::move(copy)] {
                           copy();
                           return true;
                         }});
}

}  // namespace

std::optional<int> device_holding(const void* address) { return block_of(address).value_or(Block{}).device; }

bool lies_on_device(const void* address, std::size_t bytes, int device) {
  return device_holding(address) == device && !overruns(address, bytes);
}

}  // namespace emulator

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = emulator::free_bytes();
  *total = emulator::gpu_bytes;
  return emulator::standing_error();
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return emulator::allocate(memory, bytes, emulator::current_device());
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, int /*flags*/) {
  return emulator::allocate(memory, bytes, std::nullopt);
}

cudaError_t cudaFree(void* memory) { return emulator::release(memory, true); }
cudaError_t cudaFreeHost(void* memory) { return emulator::release(memory, false); }

cudaError_t cudaMemsetAsync(void* memory, int byte, std::size_t bytes, cudaStream_t stream) {
  if (!emulator::lies_on_device(memory, bytes, emulator::device_of(stream))) return cudaErrorInvalidValue;
  return emulator::submit_copy(stream, [=] { std::memset(memory, byte, bytes); });
}

/// Pageable memory is read during the call, and written before the call returns.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int /*kind*/,
                            cudaStream_t stream) {
  if (emulator::overruns(to, bytes) || emulator::overruns(from, bytes)) return cudaErrorInvalidValue;
  const bool direct = !emulator::is_capturing(stream);
  if (direct && !emulator::block_of(from)) {
    const auto* const first = static_cast<const std::byte*>(from);
    const auto staged = std::make_shared<std::vector<std::byte>>(first, first + bytes);
    if (const cudaError_t error =
            emulator::submit_copy(stream, [=] { std::memcpy(to, staged->data(), bytes); }))
      return error;
  } else if (const cudaError_t error = emulator::submit_copy(stream, [=] { std::memcpy(to, from, bytes); })) {
    return error;
  }
  return direct && !emulator::block_of(to) ? cudaStreamSynchronize(stream) : cudaSuccess;
}

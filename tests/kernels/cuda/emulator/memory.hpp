// Device memory is the heap, with a record of whose each block is.
#pragma once

#include <cstddef>
#include <optional>

namespace emulator {

/// Empty for the host's memory, pinned or not.
std::optional<int> device_holding(const void* address);
/// Whether all these bytes lie in one block of `device`.
bool lies_on_device(const void* address, std::size_t bytes, int device);

}  // namespace emulator

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hpinfer::kernels::host {

/// `checksum` with the CPU's widest vectors. `bytes` are aligned to 4.
std::uint64_t vector_checksum(std::span<const std::byte> bytes);

}  // namespace hpinfer::kernels::host

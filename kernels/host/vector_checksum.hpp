#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hpinfer::kernels::host {

/// `checksum` with the CPU's widest vectors.
std::uint64_t vector_checksum(std::span<const std::byte> bytes);

}  // namespace hpinfer::kernels::host

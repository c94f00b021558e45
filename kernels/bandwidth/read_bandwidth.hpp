// The ceiling that decode is compared with.
#pragma once

#include "kernels/backend.hpp"

namespace hpinfer::kernels {

inline constexpr std::size_t scan_piece_bytes = std::size_t{4} << 20U;

/// Fills `memory`, which is whole pieces, with random words, which no memory controller can compress.
/// Returns what a `Scan` of it gives.
std::uint64_t fill_for_scan(const Buffer& memory, Device& device, Stream& stream);

/// Bytes per second, at best, that the `Scan` op reads from the device's memory. For about a second it takes
/// up to 1 GiB, or an eighth of what is free. Throws std::runtime_error if the scan gives a wrong answer.
double measure_read_bandwidth(Backend& backend);

}  // namespace hpinfer::kernels

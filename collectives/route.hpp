#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hpinfer::collectives {

/// How data travels between ranks.
enum class Route : std::uint8_t { none, nccl, mpi_device, mpi_host };

constexpr auto spellings(Route /*tag*/) {
  return std::to_array<std::string_view>({"none", "nccl", "mpi-device", "mpi-host"});
}

}  // namespace hpinfer::collectives

// Moves payloads between the ranks of a cell.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>

#include "collectives/mpi/communicator.hpp"
#include "kernels/device.hpp"

namespace hpinfer::collectives {

enum class Memory : std::uint8_t { host, device };

/// The n-th send from one rank to another meets that rank's n-th receive from it, which has the same size.
/// No call blocks, and nothing moves unless all ranks keep calling `progress`.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Where the bytes given to `send` and `receive` must lie.
  [[nodiscard]] virtual Memory memory() const = 0;
  /// The bytes stay as they are until the peer has them.
  virtual void send(int peer, std::span<const std::byte> bytes) = 0;
  virtual void receive(int peer, std::span<std::byte> bytes) = 0;
  virtual void progress() = 0;
  /// How many receives from `peer` are complete. They complete in order.
  [[nodiscard]] virtual std::int64_t received(int peer) const = 0;
  /// Call it, with nothing more to send or receive, until it holds. Then the transport is as good as new,
  /// except that `received` counts on.
  [[nodiscard]] virtual bool settle() = 0;
};

// All of these are collective over `cell`.

/// Each pair sends on its own.
std::unique_ptr<Transport> make_mpi_transport(const Communicator& cell, Memory memory);

/// Each rank needs a GPU, and NCCL refuses two ranks on one. Throws in a build without CUDA.
std::unique_ptr<Transport> make_nccl_transport(const Communicator& cell, kernels::Device& device);

/// The multiprocessors that the NCCL transport's kernels hold: one for each block.
inline int nccl_transport_processors() {
  // NCCL prefers the variable to what a program asks for.
  const char* const setting = std::getenv("NCCL_MAX_CTAS");
  const auto blocks = setting != nullptr ? static_cast<int>(std::strtol(setting, nullptr, 10)) : 0;
  return blocks > 0 ? blocks : 4;
}
/// Empty in a build without CUDA.
std::string nccl_version();

}  // namespace hpinfer::collectives

// The links between the processes of one emulated NCCL communicator, in a mapped file. It lies in
// /dev/shm or, where the nodes do not share that, in the folder EMULATED_FABRIC.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace emulator {

/// For tests to set: this process's links carry nothing more, which it learns a little later.
inline std::atomic<bool> links_are_cut = false;
/// Likewise: the time from the start of each operation to its first byte.
inline std::atomic<std::chrono::milliseconds> link_latency{};

/// The two ends of a transfer are not of one operation.
struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One message on its way. Nothing is buffered: it starts once both ends are running.
struct Transfer {
  enum class Direction : std::uint8_t { out, in };

  Direction direction;
  int peer;
  std::span<std::byte> bytes;
  int kind = 0;  ///< of the operation, on which both ends agree
  bool started = false;
  std::size_t moved = 0;
};

class Fabric {
 public:
  /// Returns once all `ranks` have joined. `gpu` tells this rank's from all others in the cluster.
  Fabric(const std::string& name, int ranks, int rank, int gpu);

  [[nodiscard]] bool has_duplicate_gpu() const;
  /// True once it has ended. Transfers with one peer and direction take their turns.
  bool advance(Transfer& transfer);

 private:
  struct Channel;
  struct Shared;

  bool send(Transfer& transfer);
  bool receive(Transfer& transfer);

  int ranks_;
  int rank_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace emulator

#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "collectives/mpi/clock.hpp"
#include "collectives/mpi/library.hpp"

namespace hpinfer::collectives {

using Bytes = std::vector<std::byte>;

/// Yields between looks at first, and then naps.
void poll_until(const std::function<bool()>& ready);

struct WaitActions {
  std::function<void()> always = [] {};
  std::function<void(double waited_s)> for_transfer = [](double /*waited_s*/) {};
};

/// A group of ranks; copies share it. Its collectives sleep while they wait, where MPI's own would spin
/// and take the core from a rank that still has work.
class Communicator {
 public:
  /// All ranks, apart from any other traffic on MPI_COMM_WORLD.
  static Communicator world();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] MPI_Comm handle() const { return *handle_; }

  /// These run again and again during every wait, also in the groups that are split from this one later.
  /// So only the main thread waits here; others use `poll_until`.
  void while_waiting(WaitActions actions) { while_waiting_ = std::move(actions); }
  void wait_until(const std::function<bool()>& ready) const;
  /// For data that all ranks have set in motion. Their being alive is then no reason to wait for ever.
  void wait_for_transfer(const std::function<bool()>& arrived) const;
  void wait(Request& request) const;

  /// The ranks with the same colour, in their present order.
  [[nodiscard]] Communicator split(int colour) const { return split(colour, rank_); }
  /// The same, in the order of `key`.
  [[nodiscard]] Communicator split(int colour, int key) const;
  [[nodiscard]] Communicator split_by_node() const;

  void barrier() const;
  void broadcast(Bytes& bytes, int root) const;
  /// Empty except on rank 0.
  [[nodiscard]] std::vector<Bytes> gather(std::span<const std::byte> bytes) const;
  [[nodiscard]] std::vector<Bytes> all_gather(std::span<const std::byte> bytes) const;
  void sum(std::span<std::int64_t> values) const;
  void sum(std::span<double> values) const;
  void sum(std::span<float> values) const;
  [[nodiscard]] std::int64_t sum(std::int64_t value) const;
  [[nodiscard]] double max(double value) const;
  [[nodiscard]] double min(double value) const { return -max(-value); }
  [[nodiscard]] bool any(bool value) const { return max(value ? 1 : 0) > 0; }
  [[nodiscard]] bool all(bool value) const { return !any(!value); }

  /// In place, once the request is done.
  [[nodiscard]] Request start_max(std::span<int> values) const;
  [[nodiscard]] Request start_send(std::span<const std::byte> bytes, int peer, int tag) const;
  [[nodiscard]] Request start_receive(std::span<std::byte> bytes, int peer, int tag) const;

 private:
  Communicator(MPI_Comm owned, WaitActions while_waiting);
  void reduce(void* values, std::size_t count, MPI_Datatype type, MPI_Op op) const;

  std::shared_ptr<MPI_Comm> handle_;
  int rank_ = 0;
  int size_ = 1;
  WaitActions while_waiting_;
};

}  // namespace hpinfer::collectives

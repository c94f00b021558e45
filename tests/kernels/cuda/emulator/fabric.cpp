#include "tests/kernels/cuda/emulator/fabric.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <system_error>
#include <thread>

namespace emulator {
namespace {

constexpr int most_ranks = 8;

}  // namespace

/// From one rank to another. All zeros is its first state.
struct Fabric::Channel {
  // The receiver posts what it expects, and the sender then fills the window as often as that takes.
  std::atomic<std::uint64_t> posted;
  std::size_t expected_bytes;
  int expected_kind;
  std::uint64_t begun;
  std::atomic<std::size_t> filled;
  std::array<std::byte, std::size_t{2} << 20U> window;
};

struct Fabric::Shared {
  std::atomic<int> joined;
  std::array<int, most_ranks> gpus;
  std::array<std::array<Channel, most_ranks>, most_ranks> channels;  ///< [from][to]
};

Fabric::Fabric(const std::string& name, int ranks, int rank, int gpu) : ranks_(ranks), rank_(rank) {
  const char* const folder = std::getenv("EMULATED_FABRIC");
  const std::string path = fmt::format("{}/{}", folder != nullptr ? folder : "/dev/shm", name);
  const int file = open(path.c_str(), O_CREAT | O_RDWR, 0600);
  void* memory = MAP_FAILED;
  if (file >= 0 && ftruncate(file, sizeof(Shared)) == 0)
    memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  const int cause = errno;
  close(file);
  if (memory == MAP_FAILED) throw std::system_error(cause, std::generic_category(), path);
  shared_.reset(static_cast<Shared*>(memory), [](Shared* shared) { munmap(shared, sizeof(Shared)); });

  shared_->gpus.at(rank) = gpu;
  if (++shared_->joined == ranks) unlink(path.c_str());
  while (shared_->joined < ranks) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

bool Fabric::has_duplicate_gpu() const {
  return std::ssize(std::set(shared_->gpus.begin(), shared_->gpus.begin() + ranks_)) < ranks_;
}

bool Fabric::advance(Transfer& transfer) {
  return transfer.direction == Transfer::Direction::out ? send(transfer) : receive(transfer);
}

bool Fabric::send(Transfer& transfer) {
  Channel& channel = shared_->channels.at(rank_).at(transfer.peer);
  if (!transfer.started) {
    if (channel.posted == channel.begun) return false;
    if (channel.expected_kind != transfer.kind || channel.expected_bytes != transfer.bytes.size()) {
      throw Mismatch(fmt::format("rank {} sends {} bytes where rank {} expects {}{}", rank_,
                                 transfer.bytes.size(), transfer.peer, channel.expected_bytes,
                                 channel.expected_kind == transfer.kind ? "" : " of another operation"));
    }
    ++channel.begun;
    transfer.started = true;
  }
  if (channel.filled > 0) return false;
  const std::size_t count = std::min(transfer.bytes.size() - transfer.moved, channel.window.size());
  std::memcpy(channel.window.data(), &transfer.bytes[transfer.moved], count);
  channel.filled = count;
  transfer.moved += count;
  return transfer.moved == transfer.bytes.size();
}

bool Fabric::receive(Transfer& transfer) {
  Channel& channel = shared_->channels.at(transfer.peer).at(rank_);
  if (!transfer.started) {
    channel.expected_bytes = transfer.bytes.size();
    channel.expected_kind = transfer.kind;
    ++channel.posted;
    transfer.started = true;
  }
  const std::size_t count = channel.filled;
  if (count == 0) return false;
  std::memcpy(&transfer.bytes[transfer.moved], channel.window.data(), count);
  channel.filled = 0;
  transfer.moved += count;
  return transfer.moved == transfer.bytes.size();
}

}  // namespace emulator

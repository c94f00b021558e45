#include <fmt/format.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/conversion.hpp"
#include "tests/kernels/cuda/emulator/fabric.hpp"
#include "tests/kernels/cuda/emulator/machine.hpp"
#include "tests/kernels/cuda/emulator/memory.hpp"
#include "tests/kernels/cuda/emulator/streams.hpp"

namespace emulator {
namespace {

using hpinfer::kernels::DataType;
using Bytes = std::vector<std::byte>;

/// What a communicator's operations share. Those that are queued or captured keep it.
struct Peers {
  Peers(Fabric joined, int size, int own_rank) : fabric(std::move(joined)), ranks(size), rank(own_rank) {}

  Fabric fabric;
  int ranks;
  int rank;
  int device = current_device();
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::atomic<bool> aborted = false;
};

}  // namespace
}  // namespace emulator

struct ncclComm {
  std::shared_ptr<emulator::Peers> peers;
};

namespace emulator {
namespace {

constexpr std::chrono::milliseconds error_delay(200);

std::mutex last_error_mutex;
std::string last_error;

ncclResult_t fail(ncclResult_t status, std::string cause) {
  const std::scoped_lock lock(last_error_mutex);
  last_error = std::move(cause);
  return status;
}

/// One kernel: transfers that go on side by side. After an error it spins until the communicator is aborted.
struct Kernel {
  std::shared_ptr<Peers> peers;
  std::vector<Transfer> transfers;
  std::function<void()> finish = [] {};
  std::optional<Clock::time_point> start;

  bool operator()() {
    if (peers->aborted) return true;
    if (!start) start = Clock::now();
    if (peers->error != ncclSuccess || Clock::now() < *start + link_latency.load()) return false;
    if (links_are_cut) {
      if (Clock::now() > *start + error_delay)
        peers->error = fail(ncclRemoteError, "NET/emulated: got completion with error 12, retries exceeded");
      return false;
    }
    try {
      advance_transfers();
    } catch (const Mismatch& mismatch) {
      peers->error = fail(ncclInvalidUsage, mismatch.what());
      return false;
    }
    if (transfers.empty()) finish();
    return transfers.empty();
  }

  void advance_transfers() {
    std::set<std::pair<Transfer::Direction, int>> taken;
    for (auto transfer = transfers.begin(); transfer != transfers.end();) {
      const std::pair channel(transfer->direction, transfer->peer);
      if (!taken.contains(channel) && peers->fabric.advance(*transfer)) {
        transfer = transfers.erase(transfer);
      } else {
        taken.insert(channel);
        ++transfer;
      }
    }
  }
};

ncclResult_t start(Kernel kernel, cudaStream_t stream) {
  if (device_of(stream) != kernel.peers->device)
    return fail(ncclUnhandledCudaError, "the stream is of another device than the communicator");
  const cudaError_t status = submit(stream, {Operation::Kind::polled, std::move(kernel)});
  return status == cudaSuccess ? ncclSuccess : fail(ncclUnhandledCudaError, cudaGetErrorString(status));
}

struct OpenGroup {
  int depth = 0;
  Kernel kernel;
  cudaStream_t stream = nullptr;
};

thread_local OpenGroup group;

DataType type_of(ncclDataType_t type) {
  return std::array{DataType::uint8, DataType::fp16, DataType::bf16, DataType::fp32}.at(type);
}

std::span<std::byte> bytes_at(const void* data, std::size_t count, ncclDataType_t type) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), count * size_of(type_of(type))};
}

ncclResult_t check_buffers(const Peers& peers, std::initializer_list<std::span<std::byte>> buffers) {
  for (const auto bytes : buffers) {
    if (!lies_on_device(bytes.data(), bytes.size(), peers.device))
      return fail(ncclInvalidArgument,
                  fmt::format("a buffer is not in the memory of device {}", peers.device));
  }
  return ncclSuccess;
}

ncclResult_t add_to_group(const Transfer& transfer, ncclComm_t communicator, cudaStream_t stream) {
  const Peers& peers = *communicator->peers;
  if (transfer.peer < 0 || transfer.peer >= peers.ranks)
    return fail(ncclInvalidArgument, "there is no such peer");
  if (const ncclResult_t status = check_buffers(peers, {transfer.bytes})) return status;
  if (group.depth == 0) return start({communicator->peers, {transfer}}, stream);
  if (group.stream != nullptr && (group.stream != stream || group.kernel.peers != communicator->peers))
    return fail(ncclInvalidUsage, "the emulator takes one stream and one communicator in a group");
  group.stream = stream;
  group.kernel.peers = communicator->peers;
  group.kernel.transfers.push_back(transfer);
  return ncclSuccess;
}

/// Every rank's `own` goes to its place in every rank's `all`.
Kernel gathering(ncclComm_t communicator, std::span<std::byte> own, std::span<std::byte> all, int kind) {
  Kernel kernel{communicator->peers};
  for (int peer = 0; peer < kernel.peers->ranks; ++peer) {
    kernel.transfers.push_back(
        {Transfer::Direction::in, peer, all.subspan(peer * own.size(), own.size()), kind});
    kernel.transfers.push_back({Transfer::Direction::out, peer, own, kind});
  }
  return kernel;
}

void sum_parts(const Bytes& parts, DataType type, std::span<std::byte> out) {
  std::vector<float> sums(out.size() / size_of(type));
  std::vector<float> part(sums.size());
  for (std::size_t offset = 0; offset < parts.size(); offset += out.size()) {
    hpinfer::kernels::widen(&parts[offset], type, part);
    std::ranges::transform(sums, part, sums.begin(), std::plus{});
  }
  hpinfer::kernels::narrow(sums, type, out.data());
}

/// As in NCCL, it waits for the graphs that captured the communicator's operations to be destroyed.
ncclResult_t close(ncclComm_t communicator) {
  while (communicator->peers.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  delete communicator;
  return ncclSuccess;
}

}  // namespace
}  // namespace emulator

using emulator::Transfer;

ncclResult_t ncclGetVersion(int* version) {
  *version = 22809;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t status) {
  return std::array{
      "no error",         "unhandled cuda error", "unhandled system error",
      "invalid argument", "invalid usage",        "remote process exited or there was a network error"}
      .at(status);
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  thread_local std::string copy;
  const std::scoped_lock lock(emulator::last_error_mutex);
  copy = emulator::last_error;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  fmt::format_to(id->internal, "emulated-nccl-{}-{}", getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->minCTAs > config->maxCTAs)
    return emulator::fail(ncclInvalidArgument, "Invalid config min/max channels attribute value");
  const int device = emulator::current_device();
  const emulator::Fabric fabric(id.internal, ranks, rank, emulator::node() * emulator::gpu_count() + device);
  if (fabric.has_duplicate_gpu()) return emulator::fail(ncclInvalidUsage, "Duplicate GPU detected");
  *communicator = new ncclComm{std::make_shared<emulator::Peers>(fabric, ranks, rank)};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) { return emulator::close(communicator); }

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->peers->aborted = true;
  return emulator::close(communicator);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  *error = communicator->peers->error;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++emulator::group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (emulator::group.depth == 0) return emulator::fail(ncclInvalidUsage, "no group is open");
  if (--emulator::group.depth > 0) return ncclSuccess;
  const emulator::OpenGroup closed = std::exchange(emulator::group, {});
  return closed.stream == nullptr ? ncclSuccess : emulator::start(closed.kernel, closed.stream);
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return emulator::add_to_group({Transfer::Direction::out, peer, emulator::bytes_at(data, count, type)},
                                communicator, stream);
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return emulator::add_to_group({Transfer::Direction::in, peer, emulator::bytes_at(data, count, type)},
                                communicator, stream);
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  const auto own = emulator::bytes_at(in, count, type);
  const auto all = emulator::bytes_at(out, count * communicator->peers->ranks, type);
  if (const ncclResult_t status = emulator::check_buffers(*communicator->peers, {own, all})) return status;
  return emulator::start(emulator::gathering(communicator, own, all, 1), stream);
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t /*op*/, ncclComm_t communicator, cudaStream_t stream) {
  const auto own = emulator::bytes_at(in, count, type);
  const auto sums = emulator::bytes_at(out, count, type);
  if (const ncclResult_t status = emulator::check_buffers(*communicator->peers, {own, sums})) return status;
  const auto parts = std::make_shared<emulator::Bytes>(own.size() * communicator->peers->ranks);
  emulator::Kernel kernel = emulator::gathering(communicator, own, *parts, 2 + type);
  kernel.finish = [=] { emulator::sum_parts(*parts, emulator::type_of(type), sums); };
  return emulator::start(std::move(kernel), stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t /*op*/, ncclComm_t communicator, cudaStream_t stream) {
  const auto terms = emulator::bytes_at(in, count * communicator->peers->ranks, type);
  const auto sums = emulator::bytes_at(out, count, type);
  if (const ncclResult_t status = emulator::check_buffers(*communicator->peers, {terms, sums})) return status;
  const auto parts = std::make_shared<emulator::Bytes>(terms.size());
  emulator::Kernel kernel = emulator::gathering(communicator, sums, *parts, 6 + type);
  for (Transfer& transfer : kernel.transfers) {
    if (transfer.direction == Transfer::Direction::out)
      transfer.bytes = terms.subspan(transfer.peer * sums.size(), sums.size());
  }
  kernel.finish = [=] { emulator::sum_parts(*parts, emulator::type_of(type), sums); };
  return emulator::start(std::move(kernel), stream);
}

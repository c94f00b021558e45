#include "collectives/mpi/communicator.hpp"

#include <fmt/format.h>

#include <limits>
#include <numeric>
#include <stdexcept>
#include <thread>

namespace hpinfer::collectives {
namespace {

int mpi_count(std::size_t count) {
  if (count > std::numeric_limits<int>::max()) {
    throw std::runtime_error(fmt::format("a message of {} elements is more than MPI can send", count));
  }
  return static_cast<int>(count);
}

/// Where each rank's part of a gather lands.
struct Parts {
  std::vector<int> sizes;
  std::vector<int> offsets;
  Bytes bytes;

  void allocate() {
    bytes.resize(mpi_count(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0})));
    offsets.resize(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
  }

  [[nodiscard]] std::vector<Bytes> separate() const {
    std::vector<Bytes> parts;
    parts.reserve(sizes.size());
    for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
      parts.emplace_back(bytes.begin() + offsets[rank], bytes.begin() + offsets[rank] + sizes[rank]);
    }
    return parts;
  }
};

void free_communicator(MPI_Comm* handle) {
  const std::unique_ptr<MPI_Comm> storage(handle);
  const std::scoped_lock turn(mpi_turn());
  if (MPI_Comm_free(handle) != MPI_SUCCESS) std::fputs("hpinfer: MPI_Comm_free failed\n", stderr);
}

}  // namespace

void poll_until(const std::function<bool()>& ready) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!ready()) {
    // Naps grow with the wait, so that they add a few percent to it at most.
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, 1ms));
    }
  }
}

Communicator::Communicator(MPI_Comm owned, WaitActions while_waiting)
    : handle_(new MPI_Comm(owned), free_communicator), while_waiting_(std::move(while_waiting)) {
  call_mpi("MPI_Comm_rank", MPI_Comm_rank, owned, &rank_);
  call_mpi("MPI_Comm_size", MPI_Comm_size, owned, &size_);
}

Communicator Communicator::world() {
  MPI_Comm copy = MPI_COMM_NULL;
  call_mpi("MPI_Comm_dup", MPI_Comm_dup, MPI_COMM_WORLD, &copy);
  return {copy, {}};
}

void Communicator::wait_until(const std::function<bool()>& ready) const {
  poll_until([&] {
    if (ready()) return true;
    while_waiting_.always();
    return false;
  });
}

void Communicator::wait_for_transfer(const std::function<bool()>& arrived) const {
  const std::int64_t start_ns = awake_ns();
  wait_until([&] {
    if (arrived()) return true;
    while_waiting_.for_transfer(awake_s_since(start_ns));
    return false;
  });
}

void Communicator::wait(Request& request) const {
  wait_until([&] { return request.done(); });
}

Communicator Communicator::split(int colour, int key) const {
  barrier();
  MPI_Comm part = MPI_COMM_NULL;
  call_mpi("MPI_Comm_split", MPI_Comm_split, handle(), colour, key, &part);
  return {part, while_waiting_};
}

Communicator Communicator::split_by_node() const {
  barrier();
  MPI_Comm part = MPI_COMM_NULL;
  call_mpi("MPI_Comm_split_type", MPI_Comm_split_type, handle(), MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL,
           &part);
  return {part, while_waiting_};
}

void Communicator::barrier() const {
  Request request;
  call_mpi("MPI_Ibarrier", MPI_Ibarrier, handle(), request.handle());
  wait(request);
}

void Communicator::broadcast(Bytes& bytes, int root) const {
  Request request;
  int size = mpi_count(bytes.size());
  call_mpi("MPI_Ibcast", MPI_Ibcast, &size, 1, MPI_INT, root, handle(), request.handle());
  wait(request);
  bytes.resize(size);
  call_mpi("MPI_Ibcast", MPI_Ibcast, bytes.data(), size, MPI_BYTE, root, handle(), request.handle());
  wait(request);
}

std::vector<Bytes> Communicator::gather(std::span<const std::byte> bytes) const {
  Request request;
  const int size = mpi_count(bytes.size());
  Parts parts{.sizes = std::vector<int>(rank_ == 0 ? size_ : 0)};
  call_mpi("MPI_Igather", MPI_Igather, &size, 1, MPI_INT, parts.sizes.data(), 1, MPI_INT, 0, handle(),
           request.handle());
  wait(request);
  parts.allocate();
  call_mpi("MPI_Igatherv", MPI_Igatherv, bytes.data(), size, MPI_BYTE, parts.bytes.data(), parts.sizes.data(),
           parts.offsets.data(), MPI_BYTE, 0, handle(), request.handle());
  wait(request);
  return parts.separate();
}

std::vector<Bytes> Communicator::all_gather(std::span<const std::byte> bytes) const {
  // Through rank 0, since MPI's own all-gather of unequal parts may connect every pair of ranks.
  Parts parts;
  for (const Bytes& part : gather(bytes)) {
    parts.sizes.push_back(mpi_count(part.size()));
    parts.bytes.insert(parts.bytes.end(), part.begin(), part.end());
  }
  parts.sizes.resize(size_);
  Request request;
  call_mpi("MPI_Ibcast", MPI_Ibcast, parts.sizes.data(), size_, MPI_INT, 0, handle(), request.handle());
  wait(request);
  parts.allocate();
  broadcast(parts.bytes, 0);
  return parts.separate();
}

void Communicator::reduce(void* values, std::size_t count, MPI_Datatype type, MPI_Op op) const {
  Request request;
  call_mpi("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, values, mpi_count(count), type, op, handle(),
           request.handle());
  wait(request);
}

void Communicator::sum(std::span<std::int64_t> values) const {
  reduce(values.data(), values.size(), MPI_INT64_T, MPI_SUM);
}

void Communicator::sum(std::span<double> values) const {
  reduce(values.data(), values.size(), MPI_DOUBLE, MPI_SUM);
}

void Communicator::sum(std::span<float> values) const {
  reduce(values.data(), values.size(), MPI_FLOAT, MPI_SUM);
}

std::int64_t Communicator::sum(std::int64_t value) const {
  reduce(&value, 1, MPI_INT64_T, MPI_SUM);
  return value;
}

double Communicator::max(double value) const {
  reduce(&value, 1, MPI_DOUBLE, MPI_MAX);
  return value;
}

Request Communicator::start_max(std::span<int> values) const {
  Request request;
  call_mpi("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, values.data(), mpi_count(values.size()), MPI_INT,
           MPI_MAX, handle(), request.handle());
  return request;
}

Request Communicator::start_send(std::span<const std::byte> bytes, int peer, int tag) const {
  Request request;
  call_mpi("MPI_Isend", MPI_Isend, bytes.data(), mpi_count(bytes.size()), MPI_BYTE, peer, tag, handle(),
           request.handle());
  return request;
}

Request Communicator::start_receive(std::span<std::byte> bytes, int peer, int tag) const {
  Request request;
  call_mpi("MPI_Irecv", MPI_Irecv, bytes.data(), mpi_count(bytes.size()), MPI_BYTE, peer, tag, handle(),
           request.handle());
  return request;
}

}  // namespace hpinfer::collectives

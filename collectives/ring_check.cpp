#include "collectives/ring_check.hpp"

#include <algorithm>
#include <random>

namespace hpinfer::collectives {
namespace {

Bytes pattern_of(int rank, std::size_t size) {
  std::minstd_rand generator(rank + 1);
  Bytes bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(generator() >> 8U); });
  return bytes;
}

}  // namespace

bool pattern_survives_ring(const Communicator& group, Transport& transport, kernels::Device& device,
                           std::size_t bytes) {
  const auto allocate = [&] {
    return transport.memory() == Memory::device ? device.allocate(bytes) : device.allocate_host(bytes);
  };
  const kernels::Buffer out = allocate();
  const kernels::Buffer in = allocate();
  const auto stream = device.make_stream(kernels::Priority::normal);
  const int before = (group.rank() + group.size() - 1) % group.size();

  Bytes host = pattern_of(group.rank(), bytes);
  stream->copy(out.data(), host.data(), bytes);
  stream->synchronize();
  transport.send((group.rank() + 1) % group.size(), out.bytes());
  transport.receive(before, in.bytes());
  group.wait_for_transfer([&] { return transport.settle(); });
  stream->copy(host.data(), in.data(), bytes);
  stream->synchronize();
  return host == pattern_of(before, bytes);
}

}  // namespace hpinfer::collectives

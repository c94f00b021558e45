#include <fmt/format.h>

#include "collectives/event_queue.hpp"
#include "collectives/nccl/nccl_communicator.hpp"
#include "collectives/rounds.hpp"

namespace hpinfer::collectives {
namespace {

constexpr std::size_t greeting_bytes = std::size_t{4} << 20U;

ncclConfig_t transport_config() {
  ncclConfig_t config = default_nccl_config();
  config.maxCTAs = nccl_transport_processors();
  // A cluster of blocks would wait until several neighbouring multiprocessors are free at once.
  config.cgaClusterSize = 1;
  return config;
}

class NcclLink final : public OrderedLink {
 public:
  NcclLink(const Communicator& cell, kernels::Device& device)
      : stream_(device.make_stream(kernels::Priority::high)),
        ends_(device),
        communicator_(cell, transport_config()) {
    greet(cell, device);
  }

  Memory memory() const override { return Memory::device; }

  void post(const RoundPosts& group) override {
    auto* const stream = static_cast<cudaStream_t>(stream_->native());
    communicator_.check(ncclGroupStart(), "ncclGroupStart");
    for (const auto& [peer, bytes] : group.sends) {
      communicator_.check(ncclSend(bytes.data(), bytes.size(), ncclUint8, peer, communicator_.get(), stream),
                          "ncclSend");
    }
    for (const auto& [peer, bytes] : group.receives) {
      communicator_.check(ncclRecv(bytes.data(), bytes.size(), ncclUint8, peer, communicator_.get(), stream),
                          "ncclRecv");
    }
    communicator_.check(ncclGroupEnd(), "ncclGroupEnd");
    ends_.mark(*stream_);
  }

  int retire() override {
    communicator_.check_background("an NCCL transfer");
    int ended = 0;
    while (ends_.take_passed()) ++ended;
    return ended;
  }

 private:
  /// A pair's first transfer connects it and loads kernels, which blocks the host. Get that over with.
  void greet(const Communicator& cell, kernels::Device& device) {
    const kernels::Buffer out = device.allocate(greeting_bytes);
    const kernels::Buffer in = device.allocate(greeting_bytes);
    for (const std::size_t size : {std::size_t{4}, greeting_bytes}) {
      for (int step = 1; step < cell.size(); ++step) {
        post({.sends = {{(cell.rank() + step) % cell.size(), out.bytes().first(size)}},
              .receives = {{(cell.rank() + cell.size() - step) % cell.size(), in.bytes().first(size)}}});
        cell.wait_for_transfer([&] { return retire() > 0; });
      }
    }
    cell.barrier();
  }

  std::unique_ptr<kernels::Stream> stream_;
  EventQueue ends_;
  NcclCommunicator communicator_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const Communicator& cell, kernels::Device& device) {
  return make_round_transport(cell, std::make_unique<NcclLink>(cell, device));
}

std::string nccl_version() {
  int code = 0;
  check_nccl(ncclGetVersion(&code), "ncclGetVersion");
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace hpinfer::collectives

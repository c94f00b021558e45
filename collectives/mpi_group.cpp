#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <stdexcept>

#include "collectives/group.hpp"
#include "collectives/host_exchange.hpp"

namespace hpinfer::collectives {
namespace {

using kernels::ExchangeCall;

/// Queued work and graphs may outlive the group that they refer to, so they reach it through this.
struct Door {
  void run(const ExchangeCall& call, bool add) {
    const std::scoped_lock lock(inside);
    if (exchange == nullptr) throw std::runtime_error("an exchange was given up");
    exchange->run(call, add);
  }

  std::mutex inside;
  HostExchange* exchange = nullptr;
};

class MpiGroup final : public Group {
 public:
  MpiGroup(const Communicator& ranks, kernels::Device& device, std::size_t largest_bytes)
      : exchange_(ranks),
        ranks_(ranks.size()),
        rank_(ranks.rank()),
        staged_(device.info().is_gpu()),
        mpi_calls_cuda_(staged_ && mpi_claims_device_buffers()),
        staging_(staged_ ? device.allocate_host(largest_bytes) : kernels::Buffer()) {
    door_->exchange = &exchange_;
  }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  ~MpiGroup() override {
    exchange_.give_up();
    const std::scoped_lock lock(door_->inside);
    door_->exchange = nullptr;
  }

  void enqueue(kernels::Stream& stream, const ExchangeCall& call) override {
    enqueue_run(stream, call, true);
  }
  void enqueue_traffic(kernels::Stream& stream, const ExchangeCall& call) override {
    enqueue_run(stream, call, false);
  }

  void check() override {}

  double sent_bytes(ExchangeKind kind, std::size_t part_bytes) const override {
    return exchange_.sent_bytes(kind, part_bytes);
  }

 private:
  void enqueue_run(kernels::Stream& stream, const ExchangeCall& call, bool add) {
    if (!staged_) {
      enqueue_on_host(stream, call, add);
      return;
    }
    const bool gathers = call.kind == ExchangeKind::all_gather;
    const bool scatters = call.kind == ExchangeKind::reduce_scatter;
    const std::size_t bytes = call.part_bytes * (gathers || scatters ? ranks_ : 1);
    if (bytes > staging_.size())
      throw std::logic_error(fmt::format("a group made for {} bytes got {}", staging_.size(), bytes));
    const auto whole = staging_.bytes().first(bytes);
    const auto own = whole.subspan(gathers || scatters ? rank_ * call.part_bytes : 0, call.part_bytes);
    const auto input = scatters ? whole : own;
    const auto output = gathers ? whole : own;
    if (call.kind != ExchangeKind::receive) stream.copy(input.data(), call.input, input.size());
    enqueue_on_host(stream, {call.kind, input.data(), output.data(), call.part_bytes, call.type}, add);
    if (call.kind != ExchangeKind::send) stream.copy(call.output, output.data(), output.size());
  }

  void enqueue_on_host(kernels::Stream& stream, const ExchangeCall& call, bool add) {
    const auto run = [door = door_, call, add] { door->run(call, add); };
    if (mpi_calls_cuda_) {
      // Such a library asks CUDA about every pointer, which CUDA forbids on the thread of a host function.
      stream.call([run] { std::async(std::launch::async, run).get(); });
    } else {
      stream.call(run);
    }
  }

  HostExchange exchange_;
  std::size_t ranks_;
  std::size_t rank_;
  bool staged_;
  bool mpi_calls_cuda_;
  kernels::Buffer staging_;
  std::shared_ptr<Door> door_ = std::make_shared<Door>();
};

}  // namespace

std::unique_ptr<Group> make_mpi_group(const Communicator& ranks, kernels::Device& device,
                                      std::size_t largest_bytes) {
  return std::make_unique<MpiGroup>(ranks, device, std::max(largest_bytes, largest_fit_bytes));
}

}  // namespace hpinfer::collectives

#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "collectives/rounds.hpp"

namespace hpinfer::collectives {

/// NCCL's limits, without a GPU: one tag, exact sizes, no buffering, and one group at a time.
class SynchronousLink final : public OrderedLink {
 public:
  explicit SynchronousLink(Communicator group) : group_(std::move(group)) {}

  Memory memory() const override { return Memory::device; }
  void post(const RoundPosts& group) override { waiting_.push_back(group); }

  int retire() override {
    int ended = 0;
    for (; !waiting_.empty(); ++ended) {
      if (running_.empty()) start(waiting_.front());
      if (!std::ranges::all_of(running_, &Request::done)) break;
      running_.clear();
      waiting_.pop_front();
    }
    return ended;
  }

 private:
  void start(const RoundPosts& group) {
    for (const auto& [peer, bytes] : group.sends) {
      check_mpi(MPI_Issend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, group_.handle(),
                           running_.emplace_back().handle()),
                "MPI_Issend");
    }
    for (const auto& [peer, bytes] : group.receives) running_.push_back(group_.start_receive(bytes, peer, 0));
  }

  Communicator group_;
  std::deque<RoundPosts> waiting_;
  std::vector<Request> running_;
};

}  // namespace hpinfer::collectives

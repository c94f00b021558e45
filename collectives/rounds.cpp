#include "collectives/rounds.hpp"

#include <algorithm>
#include <deque>
#include <utility>

namespace hpinfer::collectives {
namespace {

// While the link is this far behind, transfers gather into larger groups instead of lengthening its queue.
constexpr std::size_t most_groups_in_flight = 8;
constexpr std::size_t most_transfers_per_pair = 64;

class RoundTransport final : public Transport {
 public:
  RoundTransport(const Communicator& cell, std::unique_ptr<OrderedLink> link)
      : cell_(cell.split(0)),
        link_(std::move(link)),
        peers_(cell.size()),
        own_offer_(cell.size()),
        offers_(peers_.size() * peers_.size()) {}

  Memory memory() const override { return link_->memory(); }
  void send(int peer, std::span<const std::byte> bytes) override { peers_.at(peer).sends.push_back(bytes); }
  void receive(int peer, std::span<std::byte> bytes) override { peers_.at(peer).receives.push_back(bytes); }
  void progress() override { advance(false); }
  std::int64_t received(int peer) const override { return peers_.at(peer).received; }

  bool settle() override {
    advance(true);
    return std::exchange(settled_, false);
  }

 private:
  struct Peer {
    std::deque<std::span<const std::byte>> sends;
    std::deque<std::span<std::byte>> receives;
    std::int64_t received = 0;
  };

  /// What one rank is ready to do with one peer.
  struct Offer {
    std::uint8_t sends = 0;
    std::uint8_t receives = 0;
    bool finished = false;
  };

  void advance(bool settling) {
    for (int ended = link_->retire(); ended > 0; --ended) {
      for (const RoundPosts::Receive& transfer : in_flight_.front().receives)
        ++peers_[transfer.peer].received;
      in_flight_.pop_front();
    }
    if (agreeing_) {
      if (!agreement_.done()) return;
      agreeing_ = false;
      // Every rank sees the same offers, so all leave after the same round.
      settled_ = std::ranges::all_of(offers_, &Offer::finished);
      if (settled_) return;
      post_agreed();
    }
    if (in_flight_.size() < most_groups_in_flight) make_offer(settling);
  }

  void make_offer(bool settling) {
    for (std::size_t index = 0; index < peers_.size(); ++index) {
      const Peer& peer = peers_[index];
      own_offer_[index] = {
          .sends = static_cast<std::uint8_t>(std::min(peer.sends.size(), most_transfers_per_pair)),
          .receives = static_cast<std::uint8_t>(std::min(peer.receives.size(), most_transfers_per_pair)),
          .finished = settling && in_flight_.empty() && peer.sends.empty() && peer.receives.empty()};
    }
    const int bytes = static_cast<int>(std::span(own_offer_).size_bytes());
    call_mpi("MPI_Iallgather", MPI_Iallgather, own_offer_.data(), bytes, MPI_BYTE, offers_.data(), bytes,
             MPI_BYTE, cell_.handle(), agreement_.handle());
    agreeing_ = true;
  }

  [[nodiscard]] int agreed(int from, int to) const {
    return std::min(offers_[from * peers_.size() + to].sends, offers_[to * peers_.size() + from].receives);
  }

  void post_agreed() {
    RoundPosts group;
    for (int index = 0; index < cell_.size(); ++index) {
      Peer& peer = peers_[index];
      for (int left = agreed(cell_.rank(), index); left > 0; --left, peer.sends.pop_front()) {
        group.sends.push_back({index, peer.sends.front()});
      }
      for (int left = agreed(index, cell_.rank()); left > 0; --left, peer.receives.pop_front()) {
        group.receives.push_back({index, peer.receives.front()});
      }
    }
    if (group.sends.empty() && group.receives.empty()) return;
    link_->post(in_flight_.emplace_back(std::move(group)));
  }

  Communicator cell_;
  std::unique_ptr<OrderedLink> link_;
  std::vector<Peer> peers_;
  std::vector<Offer> own_offer_;
  std::vector<Offer> offers_;  ///< [rank][peer]
  Request agreement_;
  bool agreeing_ = false;
  bool settled_ = false;
  std::deque<RoundPosts> in_flight_;
};

}  // namespace

std::unique_ptr<Transport> make_round_transport(const Communicator& cell, std::unique_ptr<OrderedLink> link) {
  return std::make_unique<RoundTransport>(cell, std::move(link));
}

}  // namespace hpinfer::collectives

#include "serving/exchange.hpp"

#include <numeric>
#include <utility>

namespace hpinfer::serving {

using collectives::now_ns;

Exchange::Exchange(const Cell& cell, const collectives::Communicator& group,
                   collectives::Transport& transport, kernels::Device& device, const Limits& limits)
    : cell_(cell),
      transport_(transport),
      headers_(group),
      answers_(group),
      peers_(cell.ranks.size()),
      staged_(device) {
  if (cell.ranks.size() == 1) return;
  const bool on_device = transport.memory() == collectives::Memory::device;
  const std::size_t bytes = limits.ring_bytes();
  for (const int client : cell.clients) {
    peers_[client].landing = Ring(on_device ? device.allocate(bytes) : device.allocate_host(bytes));
    peers_[client].received = transport.received(client);
  }
  if (!on_device) return;
  staging_stream_ = device.make_stream(kernels::Priority::high);
  for (const int server : cell.servers) peers_[server].staging = Ring(device.allocate(bytes));
}

void Exchange::confine_landing(std::size_t bytes) {
  for (Peer& peer : peers_) peer.landing.confine_to(bytes);
}

void Exchange::send(int server, Header header, std::span<const std::byte> payload) {
  if (server == cell_.self) {
    const std::int64_t now = header.sent_ns = now_ns();
    delivered_.push_back({server, std::move(header), now, payload});
  } else if (stages()) {
    const std::span<std::byte> copy = peers_[server].staging.take(payload.size());
    staging_stream_->copy(copy.data(), payload.data(), payload.size());
    staged_.mark(*staging_stream_);
    being_staged_.push_back({server, std::move(header), copy});
  } else {
    hand_over({server, std::move(header), payload});
  }
}

void Exchange::hand_over(Outgoing message) {
  message.header.sent_ns = now_ns();
  headers_.send(message.server, records::encode(message.header));
  transport_.send(message.server, message.payload);
}

void Exchange::expect(int client, Header header) {
  if (header.sample_bytes.empty()) {
    ++clients_done_;
    return;
  }
  Peer& peer = peers_[client];
  const auto payload = peer.landing.take(
      std::accumulate(header.sample_bytes.begin(), header.sample_bytes.end(), std::size_t{0}));
  transport_.receive(client, payload);
  peer.arriving.push_back({client, std::move(header), 0, payload});
}

void Exchange::progress() {
  for (; staged_.take_passed(); being_staged_.pop_front()) hand_over(std::move(being_staged_.front()));
  while (const auto letter = headers_.receive()) expect(letter->from, records::decode<Header>(letter->bytes));
  transport_.progress();
  for (const int client : cell_.clients) {
    Peer& peer = peers_[client];
    for (; !peer.arriving.empty() && peer.received < transport_.received(client); ++peer.received) {
      delivered_.emplace_back(std::move(peer.arriving.front())).received_ns = now_ns();
      peer.arriving.pop_front();
    }
  }
}

bool Exchange::settle() {
  if (!headers_.flushed() || !answers_.flushed()) {
    transport_.progress();
    return false;
  }
  if (!transport_.settle()) return false;
  clients_done_ = 0;
  return true;
}

void Exchange::answered(int server) {
  if (stages()) peers_[server].staging.release_oldest();
}

void Exchange::say_done() {
  for (const int server : cell_.servers) headers_.send(server, records::encode(Header{}));
}

std::optional<Delivery> Exchange::take_delivery() {
  if (delivered_.empty()) return std::nullopt;
  Delivery delivery = std::move(delivered_.front());
  delivered_.pop_front();
  return delivery;
}

void Exchange::served(int client) {
  if (client != cell_.self) peers_[client].landing.release_oldest();
}

}  // namespace hpinfer::serving

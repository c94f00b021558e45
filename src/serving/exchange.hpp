// The traffic of one cell: inputs go over the transport, and their headers and answers over MPI.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collectives/event_queue.hpp"
#include "collectives/mpi/mailbox.hpp"
#include "collectives/transport.hpp"
#include "records/wire.hpp"
#include "serving/cells.hpp"
#include "serving/limits.hpp"
#include "serving/ring.hpp"

namespace hpinfer::serving {

/// Announces samples with consecutive ids. Without samples, it says that the client is done.
struct Header {
  std::int64_t first_id = 0;
  std::int64_t sent_ns = 0;  ///< on the client's clock
  std::vector<std::uint32_t> sample_bytes;
  bool apart = false;  ///< a check sample that is no request, and counts in no figure
};

struct Delivery {
  int client = 0;
  Header header;
  std::int64_t received_ns = 0;
  std::span<const std::byte> payload;  ///< good until `Exchange::served`
};

/// No call blocks. Between each client and server, everything keeps its order.
class Exchange {
 public:
  /// Collective over `group`, whose ranks are the cell's members.
  Exchange(const Cell& cell, const collectives::Communicator& group, collectives::Transport& transport,
           kernels::Device& device, const Limits& limits);

  /// Before a run: no client's messages will need more than `bytes` to land in.
  void confine_landing(std::size_t bytes);
  /// Takes in what has arrived, and moves on what is on its way.
  void progress();
  /// Call it until it holds, once this rank has nothing more to do. Then the next run can begin.
  [[nodiscard]] bool settle();

  // For the client, which keeps within the limits.
  /// `payload` is host memory, and stays as it is until `answered`.
  void send(int server, Header header, std::span<const std::byte> payload);
  [[nodiscard]] std::optional<collectives::Mailbox::Letter> take_answer() { return answers_.receive(); }
  /// The oldest message to `server` has all its answers. Only a transport in device memory needs to know.
  void answered(int server);
  void say_done();

  // For the server.
  [[nodiscard]] std::optional<Delivery> take_delivery();
  /// The oldest delivery from `client` is no longer needed. Call it before the answer that completes it.
  void served(int client);
  void answer(int client, const auto& message) { answers_.send(client, records::encode(message)); }
  [[nodiscard]] bool clients_done() const { return clients_done_ == cell_.clients.size(); }

 private:
  struct Peer {
    Ring staging;
    Ring landing;
    std::deque<Delivery> arriving;
    std::int64_t received = 0;
  };
  struct Outgoing {
    int server = 0;
    Header header;
    std::span<const std::byte> payload;
  };

  [[nodiscard]] bool stages() const { return staging_stream_ != nullptr; }
  void hand_over(Outgoing message);
  void expect(int client, Header header);

  const Cell& cell_;
  collectives::Transport& transport_;
  collectives::Mailbox headers_;
  collectives::Mailbox answers_;
  std::vector<Peer> peers_;
  collectives::EventQueue staged_;
  std::unique_ptr<kernels::Stream> staging_stream_;
  std::deque<Outgoing> being_staged_;
  std::deque<Delivery> delivered_;
  std::size_t clients_done_ = 0;
};

}  // namespace hpinfer::serving

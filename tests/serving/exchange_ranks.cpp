// The exchange protocol under random traffic, on as many ranks as the launcher starts.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "collectives/clock_offset.hpp"
#include "collectives/ring_check.hpp"
#include "kernels/checksum.hpp"
#include "kernels/host/host_device.hpp"
#include "serving/batch_server.hpp"
#include "serving/exchange.hpp"
#include "serving/messages.hpp"
#include "tests/serving/synchronous_link.hpp"

namespace hpinfer::serving {
namespace {

using collectives::Communicator;
using records::Placement;

/// A client and a server that act at random within the protocol, and check all that reaches them.
class RandomRank {
 public:
  RandomRank(const Cell& cell, Exchange& exchange, const Limits& limits, unsigned seed)
      : cell_(cell),
        exchange_(exchange),
        limits_(limits),
        random_(seed),
        to_send_(cell.servers.empty() ? 0 : static_cast<int>(random_() % 80)),
        links_(cell.ranks.size()),
        source_(limits.ring_bytes()) {
    for (std::byte& byte : source_) byte = static_cast<std::byte>(random_());
  }

  void run() {
    for (bool said_done = false; !said_done || !exchange_.clients_done();) {
      if (random_() % 3 == 0) send();
      exchange_.progress();
      if (random_() % 2 == 0) serve();
      while (const auto answer = exchange_.take_answer())
        accept(answer->from, records::decode<Answer>(answer->bytes));
      if (!said_done && to_send_ == 0 && std::ranges::all_of(links_, &std::deque<Owed>::empty)) {
        exchange_.say_done();
        said_done = true;
      }
      if (random_() % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random_() % 300));
    }
    EXPECT_FALSE(exchange_.take_answer());
    EXPECT_FALSE(serving_ || exchange_.take_delivery());
  }

 private:
  struct Owed {
    std::int64_t id;
    std::uint64_t checksum;
    bool ends_message;
  };

  void send() {
    if (to_send_ == 0) return;
    const int server = cell_.servers[random_() % cell_.servers.size()];
    const int samples = 1 + static_cast<int>(random_() % limits_.message);
    if (std::ssize(links_[server]) + samples > limits_.credit) return;
    Header header{.first_id = next_id_};
    const auto payload = std::span(source_).subspan(random_() % limits_.sample_bytes);
    std::size_t used = 0;
    for (int sample = 1; sample <= samples; ++sample) {
      // Small messages leave at once and large ones wait for their receiver, so both are needed.
      const std::uint32_t size = random_() % 2 == 0 ? limits_.sample_bytes : 4 * (1 + random_() % 16);
      header.sample_bytes.push_back(size);
      links_[server].push_back(
          {next_id_++, kernels::checksum(payload.subspan(used, size)), sample == samples});
      used += size;
    }
    exchange_.send(server, header, payload.first(used));
    --to_send_;
  }

  /// Answers one sample, so that credit comes back before a message's memory does.
  void serve() {
    if (!serving_) serving_ = exchange_.take_delivery();
    if (!serving_) return;
    std::vector<std::uint32_t>& sizes = serving_->header.sample_bytes;
    const Answer answer{.first_id = serving_->header.first_id++,
                        .checksums = {kernels::checksum(serving_->payload.first(sizes.front()))},
                        .outputs = std::vector<float>(random_() % 4 == 0 ? 20'000 : 1)};
    serving_->payload = serving_->payload.subspan(sizes.front());
    sizes.erase(sizes.begin());
    if (sizes.empty()) exchange_.served(serving_->client);
    exchange_.answer(serving_->client, answer);
    if (sizes.empty()) serving_.reset();
  }

  void accept(int server, const Answer& answer) {
    std::deque<Owed>& owed = links_[server];
    ASSERT_FALSE(owed.empty());
    EXPECT_EQ(answer.first_id, owed.front().id);
    EXPECT_EQ(answer.checksums.at(0), owed.front().checksum);
    if (owed.front().ends_message) exchange_.answered(server);
    owed.pop_front();
  }

  const Cell& cell_;
  Exchange& exchange_;
  Limits limits_;
  std::mt19937 random_;
  int to_send_;
  std::int64_t next_id_ = 0;
  std::vector<std::deque<Owed>> links_;
  std::vector<std::byte> source_;
  std::optional<Delivery> serving_;
};

std::unique_ptr<collectives::Transport> make_transport(const Communicator& group, bool in_rounds) {
  if (!in_rounds) return make_mpi_transport(group, collectives::Memory::host);
  return make_round_transport(group, std::make_unique<collectives::SynchronousLink>(group.split(0)));
}

class Transports : public testing::TestWithParam<bool> {
 protected:
  Communicator world_ = Communicator::world();
  std::unique_ptr<kernels::Device> device_ = kernels::open_host(1);
};

TEST_P(Transports, AnswerEverySampleOnceInOrderAndIntact) {
  const std::vector<int> nodes(world_.size(), 0);
  const int last = world_.size() - 1;
  for (const auto& [placement, clients] : {std::pair{Placement::spread, 0},
                                           {Placement::local, 0},
                                           {Placement::clients, 1},
                                           {Placement::clients, last}}) {
    if (placement == Placement::clients && last == 0) continue;
    const Cell cell = find_cell(placement, clients, nodes, world_.rank());
    const Communicator group = world_.split(cell.index);
    const auto transport = make_transport(group, GetParam());
    for (const int credit : {3, 11}) {
      const Limits limits{.message = 3, .credit = credit, .sample_bytes = 8000};
      Exchange exchange(cell, group, *transport, *device_, limits);
      for (int run = 0; run < 2; ++run) {
        RandomRank(cell, exchange, limits, 1000 * credit + 100 * run + world_.rank()).run();
        group.wait_until([&] { return exchange.settle(); });
        group.barrier();
      }
    }
  }
}

TEST_P(Transports, CarryAPatternRoundAllRanks) {
  EXPECT_TRUE(pattern_survives_ring(world_, *make_transport(world_, GetParam()), *device_, 300'000));
}

INSTANTIATE_TEST_SUITE_P(Exchange, Transports, testing::Bool(),
                         [](const auto& rounds) { return rounds.param ? "InRounds" : "PairByPair"; });

/// Notes how many copies its batch would take, and never ends it.
struct CopyCountingEngine final : engine::Engine {
  void prepare(int /*batch*/) override {}
  void prepare_for(const engine::Batch& /*batch*/) override {}
  std::optional<engine::Answers> poll() override { return std::nullopt; }
  void nap(double /*seconds*/) override {}
  void submit(const engine::Batch& batch) override {
    const std::byte* end = nullptr;
    for (const auto piece : batch.pieces)
      copies += std::exchange(end, piece.data() + piece.size()) != piece.data();
  }

  int copies = 0;
};

TEST(BatchServer, TakesOneCopyForEachClientHoweverTheirMessagesInterleave) {
  const Communicator world = Communicator::world();
  const int clients = world.size() - 1;
  if (clients == 0) return;
  constexpr int rounds = 4;
  const std::array<std::byte, 64> sample{};
  const Cell cell = find_cell(Placement::clients, clients, std::vector<int>(world.size()), world.rank());
  const auto device = kernels::open_host(1);
  const auto transport = make_mpi_transport(world, collectives::Memory::host);
  Exchange exchange(cell, world, *transport, *device,
                    {.message = 1, .credit = rounds, .sample_bytes = sample.size()});
  for (int round = 0; round < rounds; ++round) {
    if (world.rank() > 0) exchange.send(0, {.first_id = round, .sample_bytes = {sample.size()}}, sample);
    world.wait_until([&] {
      exchange.progress();
      const auto has_arrived = [&](int client) { return transport->received(client) > round; };
      return world.rank() == 0 ? std::ranges::all_of(cell.clients, has_arrived) : exchange.settle();
    });
    world.barrier();
  }
  if (world.rank() > 0) return;
  const auto model = models::open_model({.model = "delay", .payload_bytes = sample.size()});
  CopyCountingEngine engine;
  const ServiceCurve curve{{{1, 1}}};
  ServedCounts counts;
  BatchServer({*model, engine, curve, rounds * clients, 0, 100}, exchange, counts).step();
  EXPECT_EQ(engine.copies, clients);
}

TEST(SynchronousLink, HangsAsNcclDoesWhenEveryRankSendsFirst) {
  const Communicator world = Communicator::world();
  collectives::SynchronousLink link(world);
  std::array<std::byte, 4> out{};
  std::array<std::byte, 4> in{};
  link.post({.sends = {{(world.rank() + 1) % world.size(), out}}});
  for (int look = 0; look < 20; ++look) {
    EXPECT_EQ(link.retire(), 0);
    world.barrier();
  }
  collectives::Request rescue = world.start_receive(in, (world.rank() + world.size() - 1) % world.size(), 0);
  world.wait(rescue);
  world.wait_until([&] { return link.retire() == 1; });
}

TEST(ClockOffsets, OnOneHostAreZeroWithinTheirUncertainty) {
  for (const collectives::ClockOffset& peer : measure_clock_offsets(Communicator::world())) {
    EXPECT_LE(std::abs(peer.offset_ns), peer.uncertainty_ns + 2);
  }
}

}  // namespace
}  // namespace hpinfer::serving

int main(int argc, char** argv) {
  const hpinfer::collectives::MpiSession session;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <random>

#include "serving/batching.hpp"
#include "serving/cells.hpp"
#include "serving/ledger.hpp"
#include "serving/limits.hpp"
#include "serving/ring.hpp"

namespace hpinfer::serving {
namespace {

using records::Placement;
using testing::ElementsAre;

std::vector<Cell> all_cells(Placement placement, int clients, const std::vector<int>& nodes) {
  std::vector<Cell> cells;
  cells.reserve(nodes.size());
  for (int rank = 0; rank < std::ssize(nodes); ++rank)
    cells.push_back(find_cell(placement, clients, nodes, rank));
  return cells;
}

/// Every rank has the same view of its cell, and every server gets the same share of the load.
void expect_consistent(const std::vector<Cell>& cells) {
  std::vector<double> load(cells.size());
  for (int rank = 0; rank < std::ssize(cells); ++rank) {
    const Cell& cell = cells[rank];
    ASSERT_EQ(cell.ranks.at(cell.self), rank);
    EXPECT_EQ(std::ranges::count(cells, cell.index, &Cell::index), std::ssize(cell.ranks));
    for (const int member : cell.ranks) ASSERT_EQ(cells[member].ranks, cell.ranks);
    for (const int server : cell.servers) {
      EXPECT_THAT(cells[cell.ranks[server]].clients, testing::Contains(cell.self));
      load[cell.ranks[server]] += cell.load_share / static_cast<double>(cell.servers.size());
    }
  }
  const auto servers = static_cast<double>(std::ranges::count_if(cells, &Cell::serves));
  for (std::size_t rank = 0; rank < cells.size(); ++rank) {
    EXPECT_NEAR(load[rank], cells[rank].serves() ? 1 / servers : 0, 1e-12);
  }
}

TEST(Cells, AreClosedAndBalancedOnAnyLayoutOfNodes) {
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    std::vector<int> nodes(2 + random() % 30);
    const auto node_count = 1 + random() % 9;
    for (int& node : nodes) node = static_cast<int>(random() % node_count);
    const auto spread = all_cells(Placement::spread, 0, nodes);
    expect_consistent(spread);
    for (const Cell& cell : spread) {
      EXPECT_THAT(cell.ranks.size(), testing::AllOf(testing::Ge(2), testing::Le(4)));
      EXPECT_THAT(cell.servers, testing::Not(testing::Contains(cell.self)));
    }
    expect_consistent(all_cells(Placement::local, 0, nodes));
    expect_consistent(
        all_cells(Placement::clients, static_cast<int>(1 + random() % (nodes.size() - 1)), nodes));
  }
}

TEST(Cells, JoinTheSameLocalIndexOnDifferentNodes) {
  EXPECT_THAT(find_cell(Placement::spread, 0, std::vector{0, 0, 1, 1, 2, 2}, 3).ranks, ElementsAre(1, 3, 5));
  EXPECT_THAT(find_cell(Placement::spread, 0, std::vector(8, 0), 5).ranks, ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(find_cell(Placement::spread, 0, std::vector{0}, 0).servers, ElementsAre(0));
}

TEST(Cells, CountAGroupOfShardsAsOneMemberAndKeepItOnOneNode) {
  const std::vector dealt_in_turn{0, 1, 0, 1, 0, 1, 0, 1};
  const Cell leader = find_cell(Placement::spread, 0, dealt_in_turn, 4, models::layout_of(2));
  EXPECT_THAT(leader.copy, ElementsAre(4, 6));
  EXPECT_THAT(leader.ranks, ElementsAre(4, 5));
  EXPECT_DOUBLE_EQ(leader.load_share, 0.25);
  const Cell follower = find_cell(Placement::spread, 0, dealt_in_turn, 6, models::layout_of(2));
  EXPECT_TRUE(follower.computes() && !follower.serves() && follower.servers.empty());
  EXPECT_EQ(follower.index, leader.index);
}

TEST(Cells, KeepShardsOnANodeAndGiveEachShareOfTheExpertsItsOwnRequests) {
  const std::vector dealt_in_turn{0, 1, 2, 3, 0, 1, 2, 3};
  const auto cell_of = [&](int rank) {
    return find_cell(Placement::spread, 0, dealt_in_turn, rank, models::layout_of(2, 2, 2));
  };
  EXPECT_THAT(cell_of(7).copy, ElementsAre(0, 4, 1, 5, 2, 6, 3, 7));
  EXPECT_EQ(cell_of(6).layout, (models::ParallelLayout{{1, 2}, {0, 2}, {1, 2}}));
  EXPECT_THAT(cell_of(1).ranks, ElementsAre(0, 1));
  for (int rank = 0; rank < 8; ++rank) {
    EXPECT_EQ(cell_of(rank).leader(), rank % 2);
    EXPECT_EQ(cell_of(rank).serves(), rank < 2);
  }
}

TEST(Ring, NeverOverlapsAndNeverRefusesWithinItsPromise) {
  constexpr std::size_t largest = 40;
  std::vector<std::byte> memory(150);
  Ring ring({memory.data(), memory.size(), [](std::byte* /*owned by the test*/) {}});
  std::deque<std::span<std::byte>> runs;
  std::size_t in_use = 0;
  std::mt19937 random(2);
  for (int step = 0; step < 20'000; ++step) {
    const std::size_t size = 1 + random() % largest;
    for (; in_use + size + largest > memory.size() || (in_use > 0 && random() % 8 == 0); runs.pop_front()) {
      in_use -= runs.front().size();
      std::ranges::fill(runs.front(), std::byte{0});
      ring.release_oldest();
    }
    const std::span<std::byte> run = runs.emplace_back(ring.take(size));
    ASSERT_EQ(std::ranges::count(run, std::byte{0}), size);
    std::ranges::fill(run, std::byte{1});
    in_use += size;
  }
  EXPECT_THROW(std::ignore = ring.take(memory.size()), std::logic_error);
}

TEST(Ring, StaysWithinTheBytesThatItIsConfinedTo) {
  std::vector<std::byte> memory(1000);
  Ring ring({memory.data(), memory.size(), [](std::byte* /*owned by the test*/) {}});
  const auto furthest_end = [&] {
    std::ptrdiff_t furthest = 0;
    for (int step = 0; step < 100; ++step, ring.release_oldest())
      furthest = std::max(furthest, ring.take(30).data() + 30 - memory.data());
    return furthest;
  };
  std::ignore = ring.take(30);
  ring.confine_to(100);
  EXPECT_EQ(furthest_end(), 90);
  ring.confine_to(5000);
  EXPECT_EQ(furthest_end(), 990);
}

TEST(Limits, AHostThatOnlyMovesBytesQueuesWhatACacheHolds) {
  const Cell cell;
  constexpr std::size_t image = 150'528;
  const Limits copying = plan_host_limits(cell, 4, 20e-6, image);
  EXPECT_THAT(copying.ring_bytes(records::Scenario::offline),
              testing::AllOf(testing::Gt(4e6), testing::Lt(8e6)));
  EXPECT_EQ(copying.credit, plan_limits(cell, 4, 20e-6, image).credit);
  // Two batches run, and a third is on its way, however large they are.
  EXPECT_EQ(plan_host_limits(cell, 64, 500e-6, image).offline_credit, 3 * 64);
  EXPECT_EQ(plan_host_limits(cell, 4, 1e-3, image).offline_credit, (2 + 20) * 4);
  EXPECT_EQ(plan_host_limits(cell, 4, 1e-8, 64).offline_credit, (2 + 64) * 4);
}

TEST(Batching, KeepsBatchesWithinTheBoundUnlessSmallerOnesAreNoFaster) {
  const ServiceCurve curve{{{1, 0.001}, {8, 0.002}, {32, 0.005}, {64, 0.0099}}};
  EXPECT_EQ(curve.largest_within(batch_limit_s(15)), 32);
  EXPECT_EQ(curve.largest_within(0.0001), 1);
  EXPECT_EQ(curve.most_productive(64), 32);
  EXPECT_EQ(curve.most_productive(16), 8);
  EXPECT_DOUBLE_EQ(curve.seconds(20), 0.0035);
  EXPECT_DOUBLE_EQ(curve.seconds(128), 0.0198);
  EXPECT_EQ((ServiceCurve{{{1, 0.01}, {16, 0.0101}}}.largest_within(0.001)), 16);
}

TEST(Batching, GathersBehindARunningBatchButNeverIdlesTheDevice) {
  EXPECT_TRUE(should_start_batch(1, 8, 0, 0, 0.001));
  EXPECT_FALSE(should_start_batch(7, 8, 1, 0.005, 0.001));
  EXPECT_TRUE(should_start_batch(8, 8, 1, 0.005, 0.001));
  EXPECT_TRUE(should_start_batch(1, 8, 1, 0.0005, 0.001));
  EXPECT_FALSE(should_start_batch(99, 8, 2, 0, 0.001));
}

TEST(Ledger, RecoversStagesFromAServerClockThatIsOffAndDrifts) {
  constexpr std::int64_t ms = 1'000'000;
  const auto server_clock = [](std::int64_t time) { return time + 5'000'000 * ms + time / 20'000; };
  const Cell cell = find_cell(Placement::spread, 0, std::vector{0, 1}, 0);
  Ledger ledger(cell, {{}, {server_clock(0), 0}}, 0, {.latency_ms = 15}, 16);
  constexpr int requests = 600;
  for (int request = 0; request < requests; ++request) {
    const std::int64_t at = 1000 * ms * request;
    const Timing timing{at + 3 * ms, server_clock(at + 6 * ms), server_clock(at + 21 * ms), 5 * ms, 6 * ms};
    ledger.record({1, request, 1, at, at + ms, at + 28 * ms, timing});
  }
  constexpr std::int64_t end = 1000 * ms * requests;
  ledger.correct_drift(std::vector<collectives::ClockOffset>{{}, {server_clock(end) - end, 0}}, end);

  records::Stages mean;
  add_stages(mean, ledger.stage_sums, 1.0 / requests);
  const auto near = [](double value) { return testing::DoubleNear(value, 0.01); };
  const auto planted =
      testing::FieldsAre(near(1), near(2), near(3), near(4), near(5), near(6), near(7), 0, 0, 0, 0);
  EXPECT_THAT(mean, planted);
  EXPECT_THAT(ledger.traces().size(), testing::AllOf(testing::Ge(8), testing::Le(16)));
  EXPECT_THAT(ledger.traces().back().stages, planted);
  EXPECT_EQ(ledger.late, requests);
}

}  // namespace
}  // namespace hpinfer::serving

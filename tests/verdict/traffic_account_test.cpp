#include "verdict/traffic_account.hpp"

#include <gmock/gmock.h>

#include <array>
#include <stdexcept>

#include "verdict/limit.hpp"

namespace hpinfer::verdict {
namespace {

using records::TestResult;
using records::TrafficRow;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr double ms = 1e-3;
/// 1000 bytes take a millisecond on the wire.
constexpr LinkModel link{.latency_s = 0.5 * ms, .bytes_per_s = 1e6};

/// Compute, waiting, latency and wire time.
void expect_parts(const TrafficRow& row, const std::vector<double>& expected_ms) {
  EXPECT_THAT((std::vector{row.compute_ms, row.waiting_ms, row.latency_ms, row.wire_ms}),
              Pointwise(DoubleNear(1e-9), expected_ms))
      << "rank " << row.rank;
}

/// Shards that compute for so long before each of 10 all-reduces, which start once the last has arrived.
std::vector<ShardTimes> lock_step(const std::vector<double>& compute_ms, double exchange_ms) {
  const double round_ms = std::ranges::max(compute_ms) + exchange_ms;
  std::vector<ShardTimes> shards;
  shards.reserve(compute_ms.size());
  for (const double own_ms : compute_ms) {
    shards.push_back({10 * round_ms * ms, std::vector(10, (round_ms - own_ms) * ms)});
  }
  return shards;
}

std::vector<TrafficRow> rows_of(const std::vector<ShardTimes>& shards, double sent_bytes) {
  std::vector ranks{2, 3, 4};
  ranks.resize(shards.size());
  StepAccount account(ranks, link);
  account.add({.shards = shards, .sent_bytes = sent_bytes, .tokens = 1});
  return account.rows();
}

std::string limit_of(TestResult test) {
  const auto hosts = std::to_array<std::string>({"a", "b", "c", "d", "e"});
  if (!test.stages) test.stages.emplace();
  name_limit(test, hosts);
  return test.limited_by + ": " + test.limit_sentence;
}

TEST(StepAccount, ASlowRankIsTheOthersWaitingAndNoTransfer) {
  const auto rows = rows_of(lock_step({2, 50, 2}, 1.5), 1000);
  ASSERT_EQ(rows.size(), 3);
  expect_parts(rows[0], {20, 480, 5, 10});
  expect_parts(rows[1], {500, 0, 5, 10});
  EXPECT_NEAR(rows[2].whole_ms, 515, 1e-9);
  EXPECT_EQ(rows[2].sent_bytes, 10'000);
  EXPECT_NEAR(*rows[2].transfer_utilisation, 10.0 / 15, 1e-9);
  EXPECT_NEAR(*rows[2].whole_utilisation, 10.0 / 515, 1e-9);
  EXPECT_EQ(limit_of({.traffic = rows}),
            "device: A slow rank is the limit: the rest of its group waits for rank 3 on d for 93% of a "
            "token's time.");
}

TEST(StepAccount, WireTimeIsNoMoreThanTheExchange) {
  expect_parts(rows_of(lock_step({2, 2}, 0.25), 1000)[0], {20, 0, 0, 2.5});
}

TEST(StepAccount, RanksThatTakeTurnsWaitOnlyBeyondTheFit) {
  const auto taking_turns = [](double turn_ms) {
    return rows_of({{(1 + turn_ms) * ms, {0, turn_ms * ms}}, {(1 + turn_ms) * ms, {turn_ms * ms, 0}}}, 1000);
  };
  expect_parts(taking_turns(3)[0], {1, 0, 1, 2});
  expect_parts(taking_turns(30)[1], {1, 27, 1, 2});
  EXPECT_THAT(limit_of({.traffic = taking_turns(30)}), HasSubstr("host: Waiting is the limit"));
}

TEST(StepAccount, WeighsSamplesAndKeepsPrefillApart) {
  StepAccount account({0, 1}, link);
  EXPECT_TRUE(account.rows().empty());
  account.add({.shards = lock_step({1, 1}, 2), .sent_bytes = 1000, .tokens = 1, .weight = 3});
  account.add({.shards = lock_step({5, 5}, 6), .sent_bytes = 5000, .tokens = 5, .weight = 1});
  account.add({.shards = lock_step({9, 9}, 90), .sent_bytes = 89'000, .decode = false});
  const auto rows = account.rows();
  ASSERT_EQ(rows.size(), 4);
  expect_parts(rows[1], {20, 0, 10, 20});
  EXPECT_EQ(rows[1].answers, 2);
  EXPECT_EQ(rows[1].timed, 2);
  EXPECT_EQ(rows[2].kind, "prefill");
  expect_parts(rows[2], {90, 0, 10, 890});
  EXPECT_THAT(limit_of({.tokens = {{.prefill_s = 9, .decode_s = 1}}, .traffic = rows}),
              HasSubstr("90% of a prefill step"));

  auto uneven = lock_step({1, 1}, 2);
  uneven[1].all_reduce_s.pop_back();
  EXPECT_THROW(account.add({.shards = uneven}), std::runtime_error);
}

TEST(Limit, NamesTheLargestPartOfAStep) {
  EXPECT_EQ(limit_of({.traffic = rows_of(lock_step({8, 8}, 2), 1000)}),
            "device: Compute is the limit: it takes 80% of a token's time, waiting 0% and the exchange 20%.");
  EXPECT_EQ(
      limit_of({.traffic = rows_of(lock_step({1, 1}, 9), 8000)}),
      "network: Link bandwidth is the limit: at 1 MB/s, bytes are on the wire for 80% of a token's time.");
  EXPECT_THAT(limit_of({.traffic = rows_of(lock_step({1, 1}, 9), 1000)}),
              HasSubstr("network: Link latency is the limit: it takes 80%"));
  EXPECT_THAT(limit_of({.settings = {.scenario = records::Scenario::server},
                        .valid = true,
                        .traffic = rows_of(lock_step({1, 1}, 9), 1000)}),
              HasSubstr("offered load: The offered load is the limit"));
}

/// For 10 s, two ranks send each other 100 batches of `bytes`, and a third is alone.
TestResult batches(std::int64_t bytes, std::array<double, 2> transfer_ms, std::array<double, 3> busy_s) {
  TestResult test{.duration_s = 10,
                  .moved_bytes = 200 * bytes,
                  .utilisation = (busy_s[0] + busy_s[1] + busy_s[2]) / 30,
                  .stages = {{.transfer_ms = transfer_ms[0]}}};
  for (int rank = 0; rank < 3; ++rank) {
    const bool paired = rank < 2;
    test.ranks.push_back({.rank = rank,
                          .cell = rank / 2,
                          .requests = 400,
                          .sent_bytes = paired ? 100 * bytes : 0,
                          .stages = {.transfer_ms = paired ? transfer_ms.at(rank) : 0},
                          .served = 400,
                          .batches = 100,
                          .received_bytes = paired ? 100 * bytes : 0,
                          .busy_s = busy_s.at(rank)});
  }
  test.traffic = batch_account(test, std::to_array<std::optional<LinkModel>>({link, link, std::nullopt}));
  return test;
}

TEST(BatchAccount, SplitsTheTransferThatAServersClientsTimed) {
  const auto test = batches(10'000, {12, 15}, {6, 6, 6});
  expect_parts(test.traffic[0], {60, 25, 5, 10});
  expect_parts(test.traffic[1], {60, 28, 2, 10});
  expect_parts(test.traffic[2], {60, 40, 0, 0});
  EXPECT_EQ(test.traffic[0].answers, 4);
  EXPECT_FALSE(test.traffic[2].whole_utilisation);
}

TEST(BatchAccount, QueueingForAFullLinkIsNotLatency) {
  const auto test = batches(98'000, {300, 300}, {1, 1, 1});
  expect_parts(test.traffic[0], {10, 0, 2, 98});
  EXPECT_THAT(limit_of(test), HasSubstr("network: Link bandwidth is the limit"));
}

TEST(Limit, TellsBusyDevicesFromOneSlowServer) {
  EXPECT_THAT(limit_of(batches(1000, {2, 2}, {9.5, 9.5, 9.5})), HasSubstr("device: Compute is the limit"));
  EXPECT_THAT(limit_of(batches(1000, {2, 2}, {4, 9.5, 4})), HasSubstr("rank 1 on b computes for 95%"));
}

TEST(Limit, NamesNothingWhereAShortRunDrainedUnevenly) {
  TestResult test = batches(1000, {3, 3}, {7, 7, 7});
  test.stages = {.transfer_ms = 3, .queue_ms = 70, .compute_ms = 70};
  EXPECT_THAT(limit_of(test), HasSubstr("none: No limit shows: the devices are busy for 70%"));
  test.stages->preprocess_ms = 200;
  EXPECT_THAT(limit_of(test), HasSubstr("host: The host is the limit: it takes 58%"));
  test.stages->return_ms = 654;
  EXPECT_THAT(limit_of(test), HasSubstr("network: The network is the limit: requests and answers spend 66%"));
}

TEST(Limit, ARunThatOnlyLacksRequestsIsStillLimitedByItsLoad) {
  TestResult test = batches(1000, {3, 3}, {1, 1, 1});
  test.settings.scenario = Scenario::server;
  test.over_bound = 0;
  EXPECT_THAT(limit_of(test), HasSubstr("offered load:"));
}

TEST(AnswerPath, IsNamedOnceAnswersTakeHalfOfIt) {
  // ResNet-50 on an H100 answers with 148 MB/s.
  const records::TestResult test{.duration_s = 10, .ranks = {{.rank = 0}, {.rank = 1, .served = 370'000}}};
  const auto note_with = [&](double bytes_per_s) {
    return crowded_answer_path(
        test, std::array<std::optional<LinkModel>, 2>{LinkModel{0, 1}, LinkModel{0, bytes_per_s}}, 4000);
  };
  EXPECT_THAT(note_with(250e6), testing::Optional(HasSubstr("rank 1 sends 148 MB/s on a link of 250 MB/s")));
  EXPECT_FALSE(note_with(1250e6));
}

}  // namespace
}  // namespace hpinfer::verdict

#include "verdict/step_account.hpp"

#include <stdexcept>

#include "tests/verdict/accounts.hpp"

namespace hpinfer::verdict {
namespace {

using models::layout_of;

/// Shards that compute for so long before each of 10 all-reduces, which start once the last has arrived.
std::vector<TimedStep> lock_step(const std::vector<double>& compute_ms, double exchange_ms) {
  const double round_ms = std::ranges::max(compute_ms) + exchange_ms;
  std::vector<TimedStep> steps;
  steps.reserve(compute_ms.size());
  for (const double own_ms : compute_ms)
    steps.push_back({.step_s = 10 * round_ms * ms, .exchange_s = std::vector(10, (round_ms - own_ms) * ms)});
  return steps;
}

/// Ranks 2, 3 and so on.
std::vector<RankSteps> shards(int count, std::size_t all_reduces) {
  std::vector<RankSteps> ranks(count, {.exchanges = std::vector(all_reduces, ExchangeKind::all_reduce)});
  for (int rank = 2; RankSteps& each : ranks) {
    each.rank = rank++;
    each.links.values.fill(link);
  }
  return ranks;
}

/// `sent_bytes` are of one all-reduce.
void add(std::vector<RankSteps>& ranks, StepSample RankSteps::* kind, std::vector<TimedStep> steps,
         double sent_bytes, double weight) {
  for (std::size_t place = 0; place < ranks.size(); ++place) {
    const double bytes = sent_bytes * static_cast<double>(steps[place].exchange_s.size());
    steps[place].bytes[ExchangeKind::all_reduce] = {bytes, bytes, bytes};
    steps[place].weight = weight;
    (ranks[place].*kind).add(steps[place]);
  }
}

std::vector<TrafficRow> traffic_of(const std::vector<TimedStep>& steps, double sent_bytes) {
  const int count = static_cast<int>(steps.size());
  std::vector<RankSteps> ranks = shards(count, steps.front().exchange_s.size());
  add(ranks, &RankSteps::decode, steps, sent_bytes, 1);
  return account_for_steps(layout_of(count), ranks).traffic;
}

TEST(StepAccount, ASlowRankIsTheOthersWaitingAndNoTransfer) {
  const auto rows = traffic_of(lock_step({2, 50, 2}, 1.5), 1000);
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
  expect_parts(traffic_of(lock_step({2, 2}, 0.25), 1000)[0], {20, 0, 0, 2.5});
}

TEST(StepAccount, RanksThatTakeTurnsWaitOnlyBeyondTheFit) {
  const auto taking_turns = [](double turn_ms) {
    return traffic_of(
        {{1, (1 + turn_ms) * ms, {0, turn_ms * ms}}, {1, (1 + turn_ms) * ms, {turn_ms * ms, 0}}}, 1000);
  };
  expect_parts(taking_turns(3)[0], {1, 0, 1, 2});
  expect_parts(taking_turns(30)[1], {1, 27, 1, 2});
  EXPECT_THAT(limit_of({.traffic = taking_turns(30)}), HasSubstr("host: Waiting is the limit"));
}

TEST(StepAccount, WeighsSamplesAndKeepsPrefillApart) {
  std::vector<RankSteps> ranks = shards(2, 10);
  EXPECT_TRUE(account_for_steps(layout_of(2), ranks).traffic.empty());
  add(ranks, &RankSteps::decode, lock_step({1, 1}, 2), 1000, 3);
  add(ranks, &RankSteps::decode, lock_step({5, 5}, 6), 5000, 1);
  add(ranks, &RankSteps::prefill, lock_step({9, 9}, 90), 89'000, 1);
  const auto rows = account_for_steps(layout_of(2), ranks).traffic;
  ASSERT_EQ(rows.size(), 4);
  expect_parts(rows[1], {20, 0, 10, 20});
  EXPECT_EQ(rows[1].timed, 2);
  EXPECT_EQ(rows[2].kind, "prefill");
  expect_parts(rows[2], {90, 0, 10, 890});
  EXPECT_THAT(limit_of({.tokens = {{.prefill_s = 9, .decode_s = 1}}, .traffic = rows}),
              HasSubstr("90% of a prefill step"));

  ranks[1].decode.steps[0].exchange_s.pop_back();
  EXPECT_THROW(account_for_steps(layout_of(2), ranks), std::runtime_error);
}

TEST(StepSample, StaysSmallAndEvenAndKeepsAllWeight) {
  StepSample sample;
  for (int step = 0; step < 10'000; ++step) sample.add({.weight = 17, .step_s = 1.0 * step});
  EXPECT_THAT(sample.steps.size(), testing::AllOf(testing::Ge(128U), testing::Le(256U)));
  double weight = 0;
  double sum = 0;
  for (const TimedStep& step : sample.steps) {
    weight += step.weight;
    sum += step.weight * step.step_s;
  }
  EXPECT_EQ(weight, 170'000);
  EXPECT_NEAR(sum / weight, 5000, 50);
}

/// Two ranks attend for 2 ms, and their experts take 1 ms for 10 picks. Each exchange takes 1.5 ms.
TestResult with_experts(std::array<std::array<std::uint32_t, 2>, 2> picks_by_layer, double slowness = 1) {
  using enum kernels::ExchangeKind;
  std::vector<RankSteps> ranks(2);
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank] = {.rank = rank, .exchanges = {all_gather, reduce_scatter, all_gather, reduce_scatter}};
    ranks[rank].links.values.fill(link);
    TimedStep step;
    step.bytes[all_gather] = step.bytes[reduce_scatter] = {2000, 2000, 500};
    for (const auto& picks : picks_by_layer) {
      const std::array busy_ms{picks[0] / 10.0, slowness * picks[1] / 10};
      step.exchange_s.push_back(1.5 * ms);
      step.exchange_s.push_back((std::ranges::max(busy_ms) - busy_ms.at(rank) + 1.5) * ms);
      step.step_s += (2 + 3 + std::ranges::max(busy_ms)) * ms;
      step.picks.push_back(picks.at(rank));
    }
    ranks[rank].decode.add(step);
  }
  const StepAccount account = account_for_steps(layout_of(1, 2), ranks);
  return {.tokens = {{.expert_imbalance = account.busiest_picks / account.mean_picks}},
          .traffic = account.traffic,
          .exchanges = account.exchanges};
}

TEST(StepAccount, TellsUnevenExpertsFromASlowRank) {
  // Over both layers the ranks get the same, and yet each layer waits for one of them.
  const TestResult uneven = with_experts({{{350, 50}, {50, 350}}});
  EXPECT_EQ(uneven.tokens->expert_imbalance, 1.75);
  expect_parts(uneven.traffic[0], {44, 30, 2, 4});
  ASSERT_EQ(uneven.exchanges.size(), 4);
  EXPECT_THAT(uneven.exchanges[1],
              testing::FieldsAre(0, "decode", "combine", 2, testing::DoubleNear(30, 1e-9), testing::_,
                                 testing::_, 2000, 2000, 500, 0.5, 1e6, 400));
  EXPECT_EQ(
      limit_of(uneven),
      "experts: Uneven routing is the limit: a layer's busiest rank gets 1.8 times the mean rank's tokens, "
      "and waiting for it takes 38% of a token's time.");
  EXPECT_THAT(limit_of(with_experts({{{50, 350}, {50, 350}}})), HasSubstr("experts: Uneven routing"));
  EXPECT_THAT(limit_of(with_experts({{{200, 200}, {200, 200}}}, 2)), HasSubstr("waits for rank 1"));
  EXPECT_THAT(limit_of(with_experts({{{200, 200}, {200, 200}}})), HasSubstr("device: Compute"));
}

/// The first of two stages leaves its 1,000 bytes in a buffer at once, and the second waits for them.
TestResult with_stages(double first_ms, double second_ms, double idle_share) {
  using enum kernels::ExchangeKind;
  std::vector<RankSteps> ranks{{.rank = 0, .exchanges = {send}}, {.rank = 1, .exchanges = {receive}}};
  for (RankSteps& rank : ranks) rank.links.values.fill(link);
  TimedStep first{.step_s = first_ms * ms, .exchange_s = {0}};
  first.bytes[send].sent = 1000;
  TimedStep second{.step_s = (first_ms + 1.5 + second_ms) * ms, .exchange_s = {(first_ms + 1.5) * ms}};
  second.bytes[receive].received = 1000;
  ranks[0].decode.add(first);
  ranks[1].decode.add(second);
  const StepAccount account = account_for_steps(layout_of(1, 1, 2), ranks);
  EXPECT_NEAR(account.handover_s, 1.5 * ms, 1e-12);
  return {.ranks = {{.stage = 0}, {.rank = 1, .stage = 1}},
          .tokens = {{.pipeline_idle_share = idle_share}},
          .traffic = account.traffic,
          .exchanges = account.exchanges};
}

TEST(StepAccount, AStagesWaitIsThePipelinesAndNoSlowRank) {
  const TestResult alone = with_stages(10, 10, 0.5);
  expect_parts(alone.traffic[0], {10, 0, 0, 0});
  expect_parts(alone.traffic[1], {10, 10, 0.5, 1});
  EXPECT_THAT(
      limit_of(alone),
      HasSubstr("pipeline: The pipeline is the limit: its stages are idle for 50% of the time. Too few"));
  EXPECT_THAT(limit_of(with_stages(10, 30, 0.33)),
              HasSubstr("33% of the time. Rank 1 on b, in stage 1, computes for 1.5 times"));
  // With one step in flight, even stages would gain nothing.
  EXPECT_THAT(limit_of(with_stages(10, 30, 0.5)),
              HasSubstr("50% of the time. Too few steps are in flight to fill them, or the steps differ in "
                        "size. Rank 1 on b"));
  EXPECT_THAT(limit_of(with_stages(10, 10, 0.05)), HasSubstr("device: Compute"));
  EXPECT_THAT(limit_of(with_stages(0.1, 0.1, 0.5)), HasSubstr("network: Link bandwidth"));
}

TEST(Limit, NamesTheLargestPartOfAStep) {
  EXPECT_EQ(limit_of({.traffic = traffic_of(lock_step({8, 8}, 2), 1000)}),
            "device: Compute is the limit: it takes 80% of a token's time, waiting 0% and the exchange 20%.");
  EXPECT_EQ(
      limit_of({.traffic = traffic_of(lock_step({1, 1}, 9), 8000)}),
      "network: Link bandwidth is the limit: at 1 MB/s, bytes are on the wire for 80% of a token's time.");
  EXPECT_THAT(limit_of({.traffic = traffic_of(lock_step({1, 1}, 9), 1000)}),
              HasSubstr("network: Link latency is the limit: it takes 80%"));
  EXPECT_THAT(limit_of({.settings = {.scenario = records::Scenario::server},
                        .valid = true,
                        .traffic = traffic_of(lock_step({1, 1}, 9), 1000)}),
              HasSubstr("offered load: The offered load is the limit"));
}

}  // namespace
}  // namespace hpinfer::verdict

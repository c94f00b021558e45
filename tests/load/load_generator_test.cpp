#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "load/load_generator.hpp"

namespace hpinfer::load {
namespace {

using records::Scenario;
using testing::Each;
using testing::ElementsAre;

constexpr std::int64_t second = 1'000'000'000;

/// A server with places for `places` samples, which answers when the test says so.
class Generator : public testing::Test, RequestSink {
 protected:
  LoadGenerator& start(const Demand& demand, double share = 1) {
    return generator_.emplace(LoadGenerator::Setup{demand, share, 0, second},
                              static_cast<RequestSink&>(*this), counts);
  }

  void turn(double time_s) {
    while (generator_->issue(second + std::llround(time_s * 1e9))) {
    }
  }

  int places = 1'000'000;
  int batch = 4;
  int in_flight = 0;
  int inputs = 0;
  RequestCounts counts;
  std::vector<std::int64_t> due_times;
  std::vector<int> messages;

 private:
  int room() const override { return std::min(batch, places - in_flight); }
  bool idle() const override { return in_flight == 0; }
  bool has_inputs_left() override { return counts.issued < inputs; }
  int send(std::span<const DueSample> samples, std::int64_t now_ns) override {
    EXPECT_THAT(samples, Each(testing::Field(&DueSample::due_ns, testing::Le(now_ns))));
    for (const DueSample& sample : samples) due_times.push_back(sample.due_ns);
    in_flight += messages.emplace_back(samples.size());
    return messages.back();
  }

  std::optional<LoadGenerator> generator_;
};

TEST_F(Generator, ServerKeepsItsScheduleHoweverSeldomItIsAsked) {
  const Demand demand{.scenario = Scenario::server, .duration_s = 10, .rate_per_s = 2000, .seed = 3};
  start(demand, 0.5);
  for (int step = 0; step <= 100'000; ++step) turn(step * 1e-4);
  const std::vector<std::int64_t> asked_often = std::exchange(due_times, {});
  EXPECT_NEAR(asked_often.size(), 10'000, 400);  // four deviations of a Poisson count

  const LoadGenerator& generator = start(demand, 0.5);
  turn(5);
  EXPECT_GT(generator.wait_ns(6 * second), 0);
  turn(10.5);
  EXPECT_EQ(due_times, asked_often);
  EXPECT_FALSE(generator.issuing() || counts.overloaded);
  EXPECT_EQ(counts.held, 0);
}

TEST_F(Generator, ArrivalsThatFindNoRoomAreHeldAndKeepTheirTimes) {
  places = 10;
  const LoadGenerator& generator = start({.scenario = Scenario::server, .duration_s = 10, .rate_per_s = 100});
  turn(1);
  EXPECT_EQ(counts.issued, 10);
  EXPECT_FALSE(generator.wait_ns(2 * second));
  in_flight = 0;
  turn(2);
  EXPECT_EQ(counts.held, 10);
  EXPECT_LT(due_times.back(), 2 * second);
}

TEST_F(Generator, AnOverloadedClientGivesUpTwoBoundsAfterItsSchedule) {
  places = 1;
  start({.scenario = Scenario::server, .duration_s = 10, .rate_per_s = 100, .bounds = {.latency_ms = 1500}});
  turn(12.9);
  EXPECT_FALSE(counts.overloaded);
  turn(13.1);
  EXPECT_TRUE(counts.overloaded);
}

TEST_F(Generator, OnlyATrialStopsOnceItHasPlainlyFailed) {
  for (const bool is_trial : {false, true}) {
    start({.scenario = Scenario::server, .duration_s = 10, .rate_per_s = 100, .is_trial = is_trial});
    counts = {.late = 30, .failed = 30};
    turn(1);
    EXPECT_FALSE(counts.overloaded);
    ++counts.failed;
    turn(2);
    EXPECT_EQ(counts.overloaded, is_trial);
  }
}

TEST_F(Generator, OfflineFillsTheServerUntilItHasBothItsDurationAndItsRequests) {
  places = 8;
  const LoadGenerator& generator = start({.duration_s = 1, .min_requests = 40}, 0.5);
  for (const double time_s : {0.0, 2.0, 3.0, 4.0}) {
    turn(time_s);
    in_flight = 0;
  }
  EXPECT_THAT(messages, ElementsAre(4, 4, 4, 4, 4));
  EXPECT_FALSE(generator.issuing());
}

TEST_F(Generator, AClientThatStartsAfterTheEndStillFillsItsServers) {
  places = 8;
  start({.duration_s = 0.001});
  turn(1);
  in_flight = 0;
  turn(2);
  EXPECT_EQ(counts.issued, 8);
}

TEST_F(Generator, AStreamHasOneRequestOutAtATime) {
  start({.scenario = Scenario::multi_stream, .duration_s = 1});
  turn(0);
  turn(0.1);
  in_flight = 0;
  turn(0.2);
  EXPECT_THAT(messages, ElementsAre(8, 8));
  EXPECT_EQ(counts.issued, 2);
}

TEST_F(Generator, AccuracyEndsWithItsInputsAndNotWithTheClock) {
  inputs = 12;
  const LoadGenerator& generator = start({.each_once = true});
  turn(1000);
  EXPECT_EQ(counts.issued, 12);
  EXPECT_FALSE(generator.issuing());
}

TEST_F(Generator, AClientWithoutAShareSendsNothing) {
  EXPECT_FALSE(start({.duration_s = 1}, 0).issue(second));
}

}  // namespace

}  // namespace hpinfer::load

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <numeric>
#include <vector>

#include "load/drift.hpp"
#include "load/user_loop.hpp"

namespace hpinfer::load {
namespace {

constexpr std::int64_t millisecond = 1'000'000;

/// Takács's throughput of one repairman who takes a fixed time, for machines that run for random times.
double repairs_per_s(int machines, double running_s, double repair_s) {
  double sum = 1;
  double term = 1;
  for (int count = 1; count < machines; ++count) {
    term *= 1.0 * (machines - count) / count * std::expm1(count * repair_s / running_s);
    sum += term;
  }
  const double idle_share = 1 / (1 + machines * repair_s / running_s * sum);
  return (1 - idle_share) / repair_s;
}

TEST(UserLoop, BeforeOneServerItIsTheMachineRepairmanModel) {
  constexpr int requests = 100'000;
  for (const int users : {1, 4, 10, 16}) {
    UserLoop loop({.seed = 1, .users = users, .think_time_s = 0.1}, {}, 0, 0);
    std::int64_t now_ns = 0;
    for (int request = 0; request < requests; ++request) {
      const std::int64_t due_ns = *loop.next_due_ns();
      loop.advance();
      now_ns = std::max(now_ns, due_ns) + 10 * millisecond;
      loop.note_end(due_ns, now_ns);
    }
    const double expected = repairs_per_s(users, 0.1, 0.01);
    EXPECT_NEAR(requests / (1e-9 * now_ns), expected, 0.01 * expected) << users;
  }
}

/// When each user's first request is due, if the first answer brings `pieces` pieces in 100 ms.
std::vector<double> starts_ms(UserLoop& loop, int pieces) {
  loop.advance();
  for (int piece = 1; piece <= pieces; ++piece)
    loop.note_progress(0, 1.0 * piece / pieces, piece * 100 * millisecond / pieces);
  loop.note_end(0, 100 * millisecond);
  std::vector<double> starts;
  for (; loop.next_due_ns(); loop.advance()) starts.push_back(1e-6 * *loop.next_due_ns());
  return starts;
}

TEST(UserLoop, UsersStartEvenlyOverOneAnswerHoweverItComes) {
  const auto near = [](const std::vector<double>& times) {
    return testing::Pointwise(testing::DoubleNear(0.2), times);
  };
  UserLoop streamed({.users = 4}, {}, 0, 0);
  EXPECT_THAT(starts_ms(streamed, 1000), near({25, 50, 75, 100}));
  UserLoop whole({.users = 4}, {}, 0, 0);
  EXPECT_THAT(starts_ms(whole, 1), near({100, 125, 150, 175}));
  // The second of two clients takes the places between those of the first.
  UserLoop between({.users = 8}, {0.5, 1}, 1, 0);
  EXPECT_THAT(starts_ms(between, 1000), near({37.5, 62.5, 87.5, 112.5}));
}

TEST(UserLoop, ALongWaitForTheFirstTokenDelaysNoUserFurther) {
  UserLoop loop({.users = 16}, {}, 0, 0);
  loop.advance();
  for (int token = 1; token < 48; ++token) {
    const std::int64_t now_ns = (75 + 2 * token) * millisecond;
    loop.note_progress(0, token / 48.0, now_ns);
    ASSERT_EQ(loop.next_due_ns().has_value(), token % 3 == 0);
    if (token % 3 != 0) continue;
    EXPECT_LT(*loop.next_due_ns(), now_ns + 4 * millisecond);
    loop.advance();
  }
}

TEST(UserLoop, ItIsFilledOnlyWhenNoRequestHasSeenFewerUsers) {
  UserLoop loop({.users = 2}, {}, 0, 0);
  loop.advance();
  EXPECT_FALSE(loop.is_filled(10));
  loop.note_progress(0, 0.5, 50);
  const std::int64_t second_due_ns = *loop.next_due_ns();
  loop.advance();
  loop.note_end(0, 101);
  loop.advance();
  EXPECT_FALSE(loop.is_filled(120));
  loop.note_end(second_due_ns, 150);
  EXPECT_FALSE(loop.is_filled(150));
  loop.note_end(101, 200);
  EXPECT_TRUE(loop.is_filled(200));
}

TEST(UserLoop, ItIsNotFilledWhileItsOnlyUserWaitsToTakeItsPlace) {
  UserLoop loop({.users = 2}, {0.5, 1}, 1, 0);
  loop.advance();
  loop.note_end(0, 100);
  EXPECT_EQ(loop.next_due_ns(), 150);
  EXPECT_FALSE(loop.is_filled(120));
  loop.advance();
  loop.note_end(150, 250);
  EXPECT_TRUE(loop.is_filled(250));
}

TEST(ClientShare, AllUsersAndAllLinesAreDealtOutOnceAndEvenly) {
  constexpr int clients = 7;
  std::vector<int> users;
  std::vector<int> takers(7000);
  for (int client = 0; client < clients; ++client) {
    const ClientShare share{1.0 * client / clients, (client + 1.0) / clients};
    users.push_back(share.of_users(17));
    int lines = 0;
    for (int line = 0; line < std::ssize(takers); ++line) {
      takers[line] += share.takes_line(line) ? 1 : 0;
      lines += share.takes_line(line) ? 1 : 0;
    }
    EXPECT_NEAR(lines, 1000, 5);
  }
  EXPECT_THAT(users, testing::UnorderedElementsAre(2, 2, 2, 2, 3, 3, 3));
  EXPECT_THAT(takers, testing::Each(1));
}

TEST(BurstyArrivals, HaveTheRateAndTheVariationThatWereAskedFor) {
  constexpr int count = 200'000;
  for (const double variation : {0.3, 1.0, 3.0}) {
    Arrivals arrivals(1000, 1, 0, 0, variation);
    double squares = 0;
    for (int gap = 0; gap < count; ++gap) {
      const double before_ns = arrivals.next_ns();
      arrivals.advance();
      squares += std::pow(1e-6 * (arrivals.next_ns() - before_ns) - 1, 2);
    }
    EXPECT_NEAR(1e-6 * arrivals.next_ns() / count, 1, 0.01 * variation);
    EXPECT_NEAR(std::sqrt(squares / count), variation, 0.03 * variation);
  }
}

TEST(BurstyArrivals, DoNotStartWithABurst) {
  constexpr int clients = 4000;
  int early = 0;
  for (int client = 0; client < clients; ++client) {
    for (Arrivals arrivals(1, 1, 0, client, 3); arrivals.next_ns() < 2e9; arrivals.advance()) ++early;
  }
  // Starting at an arrival would give about five.
  EXPECT_NEAR(1.0 * early / clients, 2, 0.25);
}

/// Of work that comes at `rate_at(share of the window)` a millisecond, for a second.
Drift drift_at(double (*rate_at)(double)) {
  WorkTimeline work;
  for (std::int64_t time_ns = 0; time_ns < 1000 * millisecond;
       time_ns += std::llround(1e6 / rate_at(1e-9 * time_ns)))
    work.add(time_ns);
  return *drift_of(work.by_part(1000 * millisecond), 0);
}

TEST(Drift, ShowsAChangeOfPaceAndAStall) {
  const Drift even = drift_at([](double) { return 5.0; });
  EXPECT_NEAR(even.share, 0, 0.005);
  const Drift halved = drift_at([](double share) { return share < 0.5 ? 6.0 : 3.0; });
  EXPECT_NEAR(halved.share, -2.0 / 3, 0.01);
  EXPECT_LT(halved.limit, 0.15);
  const Drift stalled = drift_at([](double share) { return share < 0.8 ? 5.0 : 0.001; });
  EXPECT_NEAR(stalled.share, -0.5, 0.01);
  EXPECT_LT(stalled.limit, 0.15);
  const Drift sagging = drift_at([](double share) { return 5 - 2 * share; });
  EXPECT_GT(-sagging.share, sagging.limit);
  EXPECT_FALSE(drift_of({}, 0));
}

TEST(Drift, ChanceAloneSeldomPassesTheLimit) {
  int alarms = 0;
  for (int run = 0; run < 1000; ++run) {
    WorkTimeline work;
    int requests = 0;
    for (Arrivals arrivals(60, 1, run, 0); arrivals.next_ns() < 1e9; arrivals.advance(), ++requests)
      work.add(std::llround(arrivals.next_ns()));
    const Drift drift = *drift_of(work.by_part(1000 * millisecond), requests);
    alarms += std::abs(drift.share) > drift.limit ? 1 : 0;
  }
  EXPECT_LE(alarms, 3);
}

}  // namespace
}  // namespace hpinfer::load

#include "tests/verdict/accounts.hpp"

namespace hpinfer::verdict {
namespace {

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

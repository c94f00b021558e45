#include "serving/token_scheduler.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <random>
#include <set>

namespace hpinfer::serving {
namespace {

/// Plays the engine: it keeps a real paged cache of tokens, and "predicts" a digest of what it reads there.
class PagedModel {
 public:
  explicit PagedModel(const engine::DecoderLimits& limits)
      : limits_(limits), cache_(limits.pages * kernels::page_tokens), tables_(limits.sequences) {}

  static std::int32_t next_token(std::span<const std::int32_t> context) {
    std::uint32_t digest = 0;
    for (const std::int32_t token : context) digest = digest * 31 + token;
    return static_cast<std::int32_t>(digest % 50'000);
  }

  std::vector<std::int32_t> run(const engine::Step& step) {
    EXPECT_LE(std::ssize(step.tokens), limits_.step_rows);
    EXPECT_TRUE(std::ranges::is_partitioned(step.parts, [](const auto& part) { return part.rows == 1; }));
    EXPECT_LE(std::ssize(step.parts), limits_.step_sequences());
    for (const auto& admission : step.admissions) tables_.at(admission.slot) = admission.pages;
    auto token = step.tokens.begin();
    for (const engine::Step::Part& part : step.parts) {
      for (int row = 0; row < part.rows; ++row) entry(part.slot, part.past + row) = *token++;
    }
    std::vector<std::int32_t> choices;
    for (const engine::Step::Part& part : step.parts) {
      std::vector<std::int32_t> context(part.past + part.rows);
      for (int place = 0; place < std::ssize(context); ++place) context[place] = entry(part.slot, place);
      choices.push_back(next_token(context));
    }
    return choices;
  }

 private:
  std::int32_t& entry(int slot, int place) {
    const int page = tables_.at(slot).at(place / kernels::page_tokens);
    return cache_.at(page * kernels::page_tokens + place % kernels::page_tokens);
  }

  engine::DecoderLimits limits_;
  std::vector<std::int32_t> cache_;
  std::vector<std::vector<std::int32_t>> tables_;
};

std::vector<std::int32_t> generate_alone(const TokenScheduler::Request& request) {
  std::vector<std::int32_t> context = request.prompt;
  for (int count = 0; count < request.output_tokens; ++count) {
    context.push_back(count < std::ssize(request.forced) ? request.forced[count]
                                                         : PagedModel::next_token(context));
  }
  return {context.end() - request.output_tokens, context.end()};
}

TokenScheduler::Request random_request(std::int64_t key, std::mt19937& random) {
  TokenScheduler::Request request{key, std::vector<std::int32_t>(1 + random() % 70)};
  for (std::int32_t& token : request.prompt) token = static_cast<std::int32_t>(random() % 50'000);
  request.output_tokens = static_cast<int>(1 + random() % 25);
  if (random() % 5 == 0) request.forced.assign(std::min(request.output_tokens, 3), 7);
  return request;
}

// A page given to two sequences, or a token in the wrong place, changes what is generated.
TEST(TokenScheduler, NeitherLeaksNorStarvesNorOvercommits) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int sequences = static_cast<int>(1 + random() % 9);
    const engine::DecoderLimits limits{sequences, sequences + static_cast<int>(random() % 40),
                                       static_cast<int>(6 + random() % 30)};
    TokenScheduler scheduler(limits);
    PagedModel model(limits);
    std::vector<std::vector<std::int32_t>> expected;
    std::vector<std::vector<std::int32_t>> generated(40);
    std::set<std::int64_t> decoding;
    std::int64_t started = 0;
    while (expected.size() < generated.size() || !scheduler.idle()) {
      while (expected.size() < generated.size() && (scheduler.idle() || random() % 3 == 0)) {
        TokenScheduler::Request request = random_request(std::ssize(expected), random);
        expected.push_back(generate_alone(request));
        scheduler.add(std::move(request));
      }
      const TokenScheduler::ScheduledStep plan = scheduler.plan();
      ASSERT_FALSE(plan.step.parts.empty());
      std::vector<std::int32_t> tokens = model.run(plan.step);
      scheduler.commit(plan, tokens);
      started += std::ssize(plan.step.admissions);
      std::set<std::int64_t> left_out = decoding;
      for (std::size_t part = 0; part < tokens.size(); ++part) {
        const auto [key, yields_token, finishes] = plan.purposes[part];
        ASSERT_LT(key, started) << "a request overtook an earlier one";
        left_out.erase(key);
        if (!yields_token) continue;
        generated[key].push_back(tokens[part]);
        decoding.insert(key);
        if (finishes) decoding.erase(key);
      }
      ASSERT_THAT(left_out, testing::IsEmpty()) << "a sequence missed a step";
    }
    EXPECT_EQ(generated, expected);
    EXPECT_EQ(scheduler.pages_in_use(), 0);
  }
}

TEST(TokenScheduler, RefusesWhatCouldNeverBeAdmitted) {
  TokenScheduler scheduler({1, 8, 2});
  scheduler.add({0, std::vector<std::int32_t>(30), {}, 3});
  EXPECT_THROW(scheduler.add({1, std::vector<std::int32_t>(30), {}, 4}), std::runtime_error);
}

/// Keeps as many steps in flight as the limits allow, and returns what each request generated.
std::vector<std::vector<std::int32_t>> pipelined(const engine::DecoderLimits& limits,
                                                 const std::vector<TokenScheduler::Request>& requests,
                                                 std::vector<engine::Step>& steps) {
  TokenScheduler scheduler(limits);
  PagedModel model(limits);
  for (const TokenScheduler::Request& request : requests) scheduler.add(request);
  std::vector<std::vector<std::int32_t>> generated(requests.size());
  for (std::deque<TokenScheduler::ScheduledStep> flights; !scheduler.idle(); flights.pop_front()) {
    while (std::ssize(flights) < limits.steps_in_flight) {
      TokenScheduler::ScheduledStep plan = scheduler.plan();
      if (plan.step.parts.empty()) break;
      steps.push_back(plan.step);
      flights.push_back(std::move(plan));
    }
    const TokenScheduler::ScheduledStep& oldest = flights.at(0);
    std::vector<std::int32_t> tokens = model.run(oldest.step);
    scheduler.commit(oldest, tokens);
    for (std::size_t part = 0; part < tokens.size(); ++part) {
      if (oldest.purposes[part].yields_token) generated[oldest.purposes[part].key].push_back(tokens[part]);
    }
  }
  EXPECT_EQ(scheduler.pages_in_use(), 0);
  return generated;
}

TEST(TokenScheduler, GeneratesTheSameWithSeveralStepsInFlight) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const int sequences = static_cast<int>(1 + random() % 12);
    const engine::DecoderLimits limits{sequences, sequences + static_cast<int>(random() % 40),
                                       static_cast<int>(6 + random() % 30), 2 + seed % 4};
    std::vector<TokenScheduler::Request> requests(30);
    std::vector<std::vector<std::int32_t>> expected(30);
    for (int key = 0; key < 30; ++key) {
      requests[key] = random_request(key, random);
      expected[key] = generate_alone(requests[key]);
    }
    std::vector<engine::Step> steps;
    EXPECT_EQ(pipelined(limits, requests, steps), expected) << seed;
  }
}

TEST(TokenScheduler, DealsSequencesEvenlyToTheStepsInFlight) {
  std::vector<TokenScheduler::Request> requests(12);
  for (int key = 0; key < 12; ++key) requests[key] = {key, {1, 2, 3}, {}, 20};
  std::vector<engine::Step> steps;
  pipelined({.sequences = 64, .step_rows = 256, .pages = 64, .steps_in_flight = 4}, requests, steps);
  for (const engine::Step& step : std::span(steps).subspan(4, 60)) EXPECT_EQ(step.parts.size(), 3U);
}

}  // namespace
}  // namespace hpinfer::serving

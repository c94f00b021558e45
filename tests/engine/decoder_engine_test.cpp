#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "engine/buckets.hpp"
#include "kernels/checksum.hpp"
#include "tests/engine/decoder_runs.hpp"
#include "tests/engine/watched_backend.hpp"

namespace hpinfer::engine {
namespace {

using namespace runs;
using kernels::DataType;
using kernels::Shape;
using models::Family;

constexpr DecoderLimits tight{.sequences = 5, .step_rows = 40, .pages = 17};

std::unique_ptr<models::Model> small_model(Family family) {
  const bool gptj = family == Family::gptj;
  return models::make_language_model({.family = family,
                                      .layers = 2,
                                      .width = 64,
                                      .heads = 8,
                                      .kv_heads = gptj ? 8 : 4,
                                      .head_size = 32,
                                      .rotary_size = gptj ? 8 : 32,
                                      .inner_width = 96,
                                      .vocabulary = 3001,
                                      .attention_bias = !gptj,
                                      .feed_forward_bias = true},
                                     models::tiny_workload, {});
}

std::unique_ptr<kernels::Backend> open_plain() { return kernels::open_reference(1); }
std::unique_ptr<kernels::Backend> open_watched() { return std::make_unique<WatchedBackend>(); }
Counts& counts_of(Group& group) { return dynamic_cast<WatchedBackend&>(*group.backends.front()).counts; }

/// Ordinary samples of all lengths, each with the first few tokens of its prompt turned into forced ones.
Samples forced_samples(const models::Model& model, int count) {
  Samples samples = model.check_samples();
  for (std::int32_t index = 0; index < count; ++index) {
    const std::int32_t forced = 1 + index % 7;
    std::memcpy(&samples.emplace_back(model.sample(index))[4], &forced, 4);
  }
  return samples;
}

std::uint64_t checksum_of_fed(const std::vector<std::byte>& bytes) {
  const models::TextRequest request(bytes);
  std::vector<std::int32_t> fed(request.prompt.begin(), request.prompt.end());
  fed.insert(fed.end(), request.forced.begin(), request.forced.end() - 1);
  return kernels::checksum(std::as_bytes(std::span(fed)));
}

/// Against the host's pass over each request alone.
void expect_right_logits(const models::Model& model, Group& group, unsigned seed) {
  const Samples requests = forced_samples(model, 8);
  const std::vector<Generated> answers = Generator(group, seed).run(requests);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const std::vector<float> alone = host_outputs(model, {&requests[index], 1}, 1, {}).front();
    const auto near = [](float a, float b) { return std::abs(a - b) < 1e-3; };
    EXPECT_TRUE(std::ranges::equal(answers[index].logits, alone, near)) << "request " << index;
    EXPECT_EQ(answers[index].checksum, checksum_of_fed(requests[index]));
  }
}

TEST(DecoderEngine, LogitsAreTheSameWhateverTheBatchAndThePages) {
  for (const Family family : {Family::llama, Family::gptj}) {
    const auto model = small_model(family);
    for (const auto open : {open_plain, open_fastest, open_watched}) {
      Group group(*model, open, DataType::fp32, 1, tight);
      for (const unsigned seed : {1, 2}) expect_right_logits(*model, group, seed);
    }
  }
}

TEST(DecoderEngine, OneTwoAndFourShardsAgree) {
  for (const Family family : {Family::llama, Family::gptj}) {
    const auto model = small_model(family);
    std::vector<std::vector<std::int32_t>> greedy;
    for (const int shards : {1, 2, 4}) {
      Group group(*model, open_fastest, DataType::fp32, shards, tight);
      expect_right_logits(*model, group, shards);
      greedy.push_back(Generator(group, shards).run({model->sample(0)}).front().tokens);
    }
    EXPECT_THAT(greedy, testing::Each(greedy.front()));
    EXPECT_GT(std::set(greedy[0].begin(), greedy[0].end()).size(), 8U);
  }
}

Step first_step(int rows) { return {{{0, {3, 1}}}, {{0, 0, rows}}, std::vector<std::int32_t>(rows, 7)}; }

TEST(DecoderEngine, TimesEachOfTheFewestAllReduces) {
  for (const auto& [family, sums] : {std::pair{Family::llama, 1 + 2 * 2}, std::pair{Family::gptj, 1 + 2}}) {
    Group group(*small_model(family), open_watched, DataType::fp32, 2, tight);
    EXPECT_EQ(counts_of(group).combined_cold_steps, 0);
    Step step = first_step(1);
    group.sum.sums = 0;
    EXPECT_THAT(group.run(step).back().exchange_s, testing::IsEmpty());
    EXPECT_EQ(group.sum.sums, sums);
    step.timed = true;
    const StepResult result = group.run(step).back();
    EXPECT_THAT(result.exchange_s, testing::AllOf(testing::SizeIs(sums), testing::Each(testing::Gt(0))));
    EXPECT_LT(std::reduce(result.exchange_s.begin(), result.exchange_s.end()), result.step_s);
    EXPECT_EQ(result.bucket_rows, 1);
    EXPECT_THAT(exchanges_in_step(*small_model(family), DataType::fp32, models::layout_of(2)),
                testing::AllOf(testing::SizeIs(sums),
                               testing::Each(testing::Field(&ExchangeSize::row_bytes, 64 * 4))));
  }
}

TEST(DecoderEngine, TunesWithoutTheOtherShards) {
  WatchedBackend gpu;
  int calls = 0;
  const auto model = small_model(Family::llama);
  const auto engine = make_decoder_engine(
      *model, gpu, {DataType::fp32, {.tensor = {1, 2}}, tight, [&](auto&&...) { ++calls; }}, {});
  engine->tune();
  EXPECT_EQ(calls, 0);
  engine->warm();
  EXPECT_GT(calls, 0);
}

TEST(DecoderEngine, AStepTakesTwoCopiesAndNoAllocationOrWait) {
  const auto model = small_model(Family::llama);
  Group group(*model, open_watched, DataType::fp32, 1, tight);
  Counts& counts = counts_of(group);
  counts = {};
  Step step = first_step(20);
  EXPECT_THAT(group.run(step).front().logits, testing::IsEmpty());
  EXPECT_EQ(counts.copies, 2);
  step.parts.front().wants_logits = true;
  const StepResult result = group.run(step).front();
  EXPECT_EQ(counts.copies, 5);
  EXPECT_EQ(counts.allocated_bytes, 0U);
  EXPECT_EQ(counts.synchronizations, 0);
  EXPECT_EQ(result.choices[0].token,
            std::ranges::max_element(result.logits.at(0)) - result.logits[0].begin());
}

TEST(DecoderEngine, RefusesStepsThatLeaveItsMemoryAndEndsWithWorkInFlight) {
  Group group(*small_model(Family::llama), open_plain, DataType::fp32, 1, tight);
  DecoderEngine& engine = *group.engines.front();
  EXPECT_FALSE(engine.poll());
  for (const Step& step :
       {Step{}, first_step(33), Step{{{5, {0}}}, {{5, 0, 1}}, {7}}, Step{{{0, {17}}}, {{0, 0, 1}}, {7}},
        Step{{{0, {0}}}, {{0, 0, 2}}, {7}}, Step{{{0, {0}}, {1, {1}}}, {{0, 0, 2}, {1, 0, 1}}, {7, 7, 7}},
        Step{{{0, {0, 1, 2}}}, {{0, 0, 41}}, std::vector<std::int32_t>(41)}})
    EXPECT_THROW(engine.submit(step), std::invalid_argument);
  engine.submit(first_step(32));
  EXPECT_THROW(engine.submit(first_step(1)), std::logic_error);
}

TEST(DecoderEngine, RunsWithTheLeastOfEverything) {
  const auto model = models::make_language_model(
      {.layers = 1, .width = 32, .heads = 1, .kv_heads = 1, .inner_width = 32, .vocabulary = 9},
      models::tiny_workload, {.input_tokens = 1, .output_tokens = 2});
  for (const DecoderLimits limits : {DecoderLimits{1, 1, 1}, DecoderLimits{9, 300, 1}}) {
    Group group(*model, open_watched, DataType::fp32, 1, limits);
    const verdict::OutputCheck check(host_outputs(*model, model->check_samples(), 1, {}));
    EXPECT_LT(error_range(check, logits_of(Generator(group, 1).run(model->check_samples()))).second, 1e-4);
  }
}

TEST(DecoderEngine, ItsEstimateOfMemoryIsAnUpperOneAndTight) {
  // The cache is large enough to count beside the fixed allowance.
  const DecoderLimits roomy{.sequences = 2, .step_rows = 2, .pages = 10'000};
  const auto small = small_model(Family::gptj);
  Group group(*small, open_watched, DataType::fp32, 1, roomy);
  EXPECT_LE(counts_of(group).allocated_bytes, decoder_bytes_needed(*small, DataType::fp32, {}, roomy));
  EXPECT_GT(counts_of(group).allocated_bytes, 600'000'000U);

  const auto large = models::open_model({.model = "llama3.1-70b"});
  for (const int shards : {2, 4}) {
    const DecoderLimits limits{.sequences = 256, .step_rows = 2048, .pages = 20'000};
    const double cache = 16.0 * limits.pages *
                         large->decoder()->step_reads(DataType::bf16, models::layout_of(shards)).cached_token;
    const double least = cache + 2.0 * large->parameters() / shards;
    EXPECT_THAT(decoder_bytes_needed(*large, DataType::bf16, models::layout_of(shards), limits) - least,
                testing::AllOf(testing::Gt(1e9), testing::Lt(4e9)));
  }
}

/// Of the first bucket that holds the step.
int padded_rows(const std::vector<Shape>& shapes, const Shape& step) {
  const auto found = std::ranges::find_if(shapes, [&](const Shape& bucket) { return holds(bucket, step); });
  if (found == shapes.end() || (found->longest == 1) != (step.longest == 1))
    throw std::logic_error("no bucket");
  return found->rows;
}

TEST(DecoderBuckets, AreFewOnAGpuAndPadLittle) {
  const models::Graph graph = models::open_model({.model = "llama3.1-8b"})->graph();
  const auto gpu = decoder_buckets(graph, 256, 2048, true);
  const auto host = decoder_buckets(graph, 32, 256, false);
  std::set<int> tuned_rows;
  for (const Shape& shape : gpu) tuned_rows.insert(shape.rows);
  EXPECT_LE(gpu.size(), 52U);
  EXPECT_LE(tuned_rows.size(), 24U);
  for (int rows = 1; rows <= 16; ++rows) EXPECT_EQ(padded_rows(host, {rows, rows, 1}), rows);
  for (int rows = 1; rows <= 256; ++rows)
    EXPECT_LT(padded_rows(gpu, {rows, rows, 1}), std::max(rows + 8.0, 1.5 * rows));
  for (int rows = 2; rows <= 2048; ++rows) {
    EXPECT_LT(padded_rows(gpu, {std::min(rows - 1, 256), rows, 2}), std::max(rows + 128.0, 1.25 * rows));
    EXPECT_LT(padded_rows(gpu, {1, rows, rows}), std::max(rows + 128.0, 1.25 * rows));
  }
  for (int rows = 2; rows <= 256; ++rows)
    EXPECT_LT(padded_rows(host, {1, rows, rows}), std::max(rows + 2.0, 1.25 * rows));
}

TEST(DecoderCheckSamples, TellRoundingFromAWrongPageAndADroppedAllReduce) {
  const double limit = verdict::output_error_limit(records::Precision::bf16);
  for (const auto& model :
       {models::open_model({.model = "llama-tiny"}), narrow_model(models::llama31_8b, 1)}) {
    FaultRig rig(*model, open_fastest()->precisions().front(), 2);
    EXPECT_LT(rig.sound().second, 0.6 * limit);
    EXPECT_GT(rig.wrong_page().first, 2 * limit);
    const int sums = sums_per_step(*model);
    for (const int place : {0, sums / 2, sums - 2}) EXPECT_GT(rig.dropped_sum(place).second, limit) << place;
  }
}

}  // namespace
}  // namespace hpinfer::engine

// Mixtures of experts on one rank's engine, and the host's ways to their answers.
#include <gmock/gmock.h>

#include <future>

#include "engine/replay.hpp"
#include "tests/engine/decoder_runs.hpp"

namespace hpinfer::engine {
namespace {

using namespace runs;
using records::Routing;

constexpr DecoderLimits few_slots{.sequences = 3, .step_rows = 40, .pages = 17};

std::unique_ptr<models::Model> small_mixture(Routing routing) {
  return models::make_language_model({.family = models::Family::qwen3_moe,
                                      .layers = 3,
                                      .width = 64,
                                      .heads = 4,
                                      .kv_heads = 2,
                                      .head_size = 32,
                                      .rotary_size = 32,
                                      .inner_width = 32,
                                      .vocabulary = 1001,
                                      .experts = 16,
                                      .top_k = 4},
                                     models::tiny_workload, {.routing = routing});
}

std::vector<Generated> answers_of(const models::Model& model, kernels::DataType type, int shards,
                                  unsigned seed) {
  Group group(model, [&] { return open_for(type); }, calibrated(model, type), shards, few_slots);
  return Generator(group, seed).run(model.check_samples());
}

std::vector<RoutedSample> routed(const models::Model& model, const std::vector<Generated>& answers) {
  std::vector<RoutedSample> samples;
  for (const auto& sample : model.check_samples())
    samples.push_back({sample, answers.at(samples.size()).picks});
  return samples;
}

TEST(Experts, ArePickedAlikeWhateverTheBatchTheShardsAndThePrecision) {
  for (const Routing routing : {Routing::balanced, Routing::skewed}) {
    const auto model = small_mixture(routing);
    const verdict::OutputCheck check(host_outputs(*model, model->check_samples(), 1, {}));
    const std::vector<Generated> whole = answers_of(*model, kernels::DataType::fp32, 1, 1);
    EXPECT_LT(error_range(check, logits_of(whole)).second, 1e-4);
    EXPECT_NE(whole[0].picks, whole[1].picks);
    const std::vector<Generated> split = answers_of(*model, kernels::DataType::int8, 2, 2);
    EXPECT_LT(error_range(check, logits_of(split)).second,
              verdict::output_error_limit(records::Precision::int8));
    for (std::size_t sample = 0; sample < whole.size(); ++sample)
      EXPECT_EQ(whole[sample].picks, split[sample].picks);
  }
}

TEST(Experts, AnEmptyStepDisturbsNoSequence) {
  const auto model = small_mixture(Routing::balanced);
  Group group(*model, open_fastest, kernels::DataType::fp32, 1, few_slots);
  const auto idle_first = [&](Step& step) {
    for (const kernels::Shape& shape : {kernels::Shape{1, 1, 1}, kernels::Shape{2, 30, 20}}) {
      const StepResult result = group.run({.padded_to = shape}).front();
      for (const kernels::ExpertTally& layer : result.tallies)
        EXPECT_THAT(layer, testing::FieldsAre(0, 0, 0, 0));
    }
    step.padded_to = few_slots.largest_step(few_slots.step_rows);
  };
  const verdict::OutputCheck check(host_outputs(*model, model->check_samples(), 1, {}));
  EXPECT_LT(error_range(check, logits_of(Generator(group, 1).run(model->check_samples(), idle_first))).second,
            1e-4);
}

TEST(Experts, HostsThatShareThemGetTheAnswersOfOne) {
  const auto model = small_mixture(Routing::balanced);
  LocalSum sum(3);
  const auto share = [&](int index) {
    const auto host = kernels::open_reference(1);
    const auto stream = host->device().make_stream(kernels::Priority::normal);
    const auto add = [&](std::span<float> values) {
      const std::vector<float> own(values.begin(), values.end());
      sum.of(index)(*stream,
                    {.input = own.data(), .output = values.data(), .part_bytes = values.size_bytes()});
      stream->synchronize();
    };
    return host_outputs(*model, model->check_samples(), 1, {}, false, {{index, 3}, add});
  };
  const std::array others{std::async(std::launch::async, share, 1), std::async(std::launch::async, share, 2)};
  const verdict::OutputCheck check(host_outputs(*model, model->check_samples(), 1, {}));
  EXPECT_LT(error_range(check, share(0)).second, 1e-4);
}

TEST(Replay, ExplainsWhatNearTiesDoInEightBits) {
  const auto model = small_mixture(Routing::model);
  const std::vector<Generated> answers = answers_of(*model, kernels::DataType::fp8, 1, 1);
  const verdict::OutputCheck check(host_outputs(*model, model->check_samples(), 1, {}, true));
  const std::vector<Replayed> replayed = replay(*model, routed(*model, answers), 1, {}, true);
  double replayed_error = 0;
  double plain_error = 0;
  for (int sample = 0; sample < std::ssize(answers); ++sample) {
    EXPECT_GT(replayed[sample].differing_picks, 0);
    EXPECT_THAT(
        replayed[sample].pick_error,
        testing::AllOf(testing::Gt(0), testing::Lt(verdict::pick_error_limit(records::Precision::fp8) / 2)));
    replayed_error += check.error_between(replayed[sample].logits, answers[sample].logits);
    plain_error += check.output_error(sample, answers[sample].logits);
  }
  EXPECT_LT(replayed_error, plain_error);
}

TEST(Replay, FindsOnePickThatIsFarFromATieAndPicksThatAreNone) {
  const auto model = small_mixture(Routing::model);
  const std::vector<RoutedSample> sound = routed(*model, answers_of(*model, kernels::DataType::fp32, 1, 1));
  std::vector<RoutedSample> samples = sound;
  // Of all the experts that it could be swapped for, one is the router's least favourite.
  for (std::int16_t expert = 0; expert < 16; ++expert) {
    if (std::ranges::count(std::span(sound[0].picks).first(4), expert) == 0)
      samples.emplace_back(sound[0]).picks[0] = expert;
  }
  samples[1].picks[0] = samples[1].picks[1];
  samples[2].picks[5] = 16;
  samples[3].picks.pop_back();
  std::vector<double> errors;
  for (const Replayed& each : replay(*model, samples, 1, {}, false)) errors.push_back(each.pick_error);
  EXPECT_LT(errors[0], 1e-3);
  EXPECT_TRUE(std::isinf(errors[1]) && std::isinf(errors[2]) && std::isinf(errors[3]));
  EXPECT_GT(std::ranges::max(std::span(errors).subspan(4)),
            2 * verdict::pick_error_limit(records::Precision::bf16));
}

}  // namespace
}  // namespace hpinfer::engine

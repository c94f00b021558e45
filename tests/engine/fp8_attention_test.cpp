// Whole models with attention or the KV cache in fp8, on the reference backend.
#include <gmock/gmock.h>

#include "engine/kv_cache.hpp"
#include "models/bert.hpp"
#include "tests/engine/decoder_runs.hpp"

namespace hpinfer::engine {
namespace {

using namespace runs;
using kernels::DataType;

double fp8_limit() { return verdict::output_error_limit(records::Precision::fp8); }

TEST(Fp8Attention, ReadsWhatItsProductRoundedAndLeavesTheOtherTensorsAlone) {
  const models::Graph wide = models::open_model({.model = "bert-base"})->graph();
  models::Precision precision(DataType::fp8, DataType::fp16);
  const models::Graph before = in_precision(wide, precision);
  precision.fp8_attention = true;
  const models::Graph after = in_precision(wide, precision);
  std::vector<std::string> changed;
  for (models::Tensor tensor = 0; tensor < after.size(); ++tensor) {
    const kernels::Formats& formats = after[tensor].formats;
    if (formats.output.type != before[tensor].formats.output.type) changed.push_back(after[tensor].name);
    if (!std::holds_alternative<kernels::Attention>(after[tensor].op)) continue;
    const kernels::Formats& product = after[after[tensor].input].formats;
    EXPECT_EQ(formats.input.type, DataType::fp8);
    EXPECT_EQ(formats.input.scale, product.output.scale);
    EXPECT_FALSE(product.wide_copy);
  }
  EXPECT_THAT(changed, testing::AllOf(testing::SizeIs(12), testing::Each(testing::EndsWith("self.qkv"))));
}

TEST(Fp8Attention, PassesTheOutputCheckWhichStillCatchesUniformAttention) {
  const auto model = models::make_bert(
      {.layers = 2, .width = 128, .heads = 2, .inner_width = 256, .vocabulary = 500, .max_positions = 64},
      models::WeightSource(1));
  const Samples samples = model->check_samples();
  const verdict::OutputCheck check(host_outputs(*model, samples, 1, {}, true));
  const auto backend = open_for(DataType::fp8);
  const auto errors = [&](const models::Model& tried, const models::Precision& precision) {
    return error_range(check, run_once(tried, *backend, precision, samples));
  };
  const models::Precision precision = with_fp8_attention(*model);
  const double with_wide_attention = errors(*model, calibrated(*model, DataType::fp8)).second;
  EXPECT_THAT(errors(*model, precision).second,
              testing::AllOf(testing::Gt(with_wide_attention), testing::Lt(fp8_limit() / 2)));
  EXPECT_GT(errors(with_uniform_attention(*model), precision).first, fp8_limit());
}

TEST(Fp8Cache, PassesTheOutputCheckOnShardsWhichStillCatchesAWrongPageAndBadScales) {
  models::DecoderConfig config = models::llama31_8b;
  config.layers = 3;
  const auto model = narrow_model(config, 1);
  const models::Precision precision = with_fp8_cache(*model, DataType::fp32);
  FaultRig rig(*model, precision, 2);
  // With a wide cache it would be about 1e-6.
  EXPECT_THAT(rig.sound().second, testing::AllOf(testing::Gt(0.01), testing::Lt(fp8_limit() / 2)));
  EXPECT_GT(rig.wrong_page().first, fp8_limit());
  for (const auto name_among_ranges : {models::cached_keys_of, models::cached_values_of}) {
    models::Precision clipping = precision;
    for (const models::Node& node : model->graph().nodes) {
      if (std::holds_alternative<kernels::PagedAttention>(node.op))
        clipping.ranges.at(name_among_ranges(node.name)) /= 64;
    }
    EXPECT_GT(FaultRig(*model, clipping, 1).sound().second, fp8_limit());
  }
}

TEST(Fp8Cache, TakesAByteForEachElementBesideAnyProducts) {
  const auto model = models::open_model({.model = "llama3.1-8b"});
  constexpr std::size_t elements_of_a_token = 2 * 32 * 8 * 128;
  for (const DataType products : {DataType::bf16, DataType::int8}) {
    models::Precision precision(products, DataType::fp16);
    precision.fp8_cache = true;
    EXPECT_EQ(model->decoder()->step_reads(precision, {}).cached_token, elements_of_a_token);
    std::size_t bytes = 0;
    for (const models::Node& node : in_precision(model->decoder()->shard_graph({}, 10), precision).nodes)
      bytes += KvCache::bytes_needed(node);
    EXPECT_EQ(bytes, 10 * kernels::page_tokens * elements_of_a_token);
  }
}

}  // namespace
}  // namespace hpinfer::engine

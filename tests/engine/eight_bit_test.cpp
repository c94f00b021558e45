// Whole models in 8 bits: on the cpu backend where it has the type, and else on the reference.
#include <gmock/gmock.h>

#include "models/bert.hpp"
#include "models/resnet.hpp"
#include "tests/engine/decoder_runs.hpp"

namespace hpinfer::engine {
namespace {

using namespace runs;
using kernels::DataType;
using models::Graph;

std::unique_ptr<models::Model> narrow_bert() {
  return models::make_bert(
      {.layers = 4, .width = 128, .heads = 2, .inner_width = 512, .vocabulary = 500, .max_positions = 100},
      models::WeightSource(1));
}

std::unique_ptr<models::Model> narrow_resnet(int stem_channels = 16) {
  return models::make_resnet(
      {.stem_channels = stem_channels, .depths = {1, 2}, .channels = {64, 128}, .classes = 50},
      models::WeightSource(1));
}

class EightBit : public testing::TestWithParam<DataType> {
 protected:
  const double limit =
      verdict::output_error_limit(*records::from_name<records::Precision>(name_of(GetParam())));
};
INSTANTIATE_TEST_SUITE_P(Models, EightBit, testing::Values(DataType::fp8, DataType::int8));

TEST_P(EightBit, EveryProductButTheHeadReadsWhatTheOpBeforeRounded) {
  for (const char* name : {"resnet50", "bert-large", "gptj-6b", "llama3.1-8b"}) {
    const Graph wide = models::open_model({.model = name})->graph();
    const Graph graph = in_precision(wide, {GetParam(), DataType::fp16});
    EXPECT_EQ(eight_bit_obstacle(graph), "");
    for (models::Tensor tensor = 0; tensor < graph.size(); ++tensor) {
      const models::Node& node = graph[tensor];
      const bool linear = std::holds_alternative<kernels::Linear>(node.op);
      if (linear || std::holds_alternative<kernels::Conv>(node.op)) {
        EXPECT_EQ(weight_type(node.formats.input.type),
                  tensor == graph.answer() ? DataType::fp16 : GetParam())
            << node.name;
        EXPECT_EQ(node.formats.input.type, graph[node.input].formats.output.type) << node.name;
      }
      if (linear && node.residual >= 0) {
        const kernels::Formats& source = graph[node.residual].formats;
        EXPECT_TRUE(!node.formats.residual.narrow() && (source.wide_copy || !source.output.narrow()))
            << node.name;
      }
    }
  }
}

TEST_P(EightBit, ProbesTellRoundingFromFaultsAndFromBadScales) {
  const auto backend = open_for(GetParam());
  for (const auto& model : {narrow_resnet(), narrow_bert()}) {
    const Samples check_samples = model->check_samples();
    const verdict::OutputCheck check(host_outputs(*model, check_samples, 1, {}, GetParam() == DataType::fp8));
    models::Precision precision = calibrated(*model, GetParam());
    const auto worst = [&](const models::Model& tried) {
      return error_range(check, run_once(tried, *backend, precision, check_samples)).second;
    };
    // Without any rounding it would be about 1e-6.
    EXPECT_THAT(worst(*model), testing::AllOf(testing::Gt(0.005), testing::Lt(limit)));
    EXPECT_GT(worst(without_block(*model, block_names(model->graph()).back())), limit);
    for (auto& [name, range] : precision.ranges) range /= 64;
    EXPECT_GT(worst(*model), limit);
  }
}

TEST_P(EightBit, ShardsShareTheWholeModelsCalibration) {
  const auto model = models::open_model({.model = "llama-tiny"});
  FaultRig rig(*model, calibrated(*model, GetParam()), 2);
  EXPECT_THAT(rig.sound().second, testing::AllOf(testing::Gt(0.02), testing::Lt(limit / 2)));
  EXPECT_GT(rig.wrong_page().first, limit);
  EXPECT_GT(rig.dropped_sum(sums_per_step(*model) - 2).second, limit);
}

TEST_P(EightBit, WeightsTakeAByteEachAndTheCacheStaysWide) {
  const auto model = models::open_model({.model = "llama3.1-8b"});
  const models::Precision precision(GetParam(), DataType::fp16);
  const double head = 128256.0 * 4096;
  const double norms = 65.0 * 4096;
  EXPECT_EQ(model->decoder()->step_reads(precision, {}).weights,
            static_cast<double>(model->parameters()) + norms);
  EXPECT_EQ(model->decoder()->step_reads(DataType::fp16, {}).weights,
            2 * (static_cast<double>(model->parameters()) - head));
  EXPECT_EQ(model->decoder()->step_reads(precision, {}).cached_token, 2 * 2 * 32 * 8 * 128);
}

TEST(EightBits, CalibrationIsTheSameOnAnyNumberOfThreads) {
  const auto model = narrow_bert();
  const models::Ranges ranges = calibrate(*model, 1, {});
  EXPECT_EQ(std::ssize(ranges), model->graph().size());
  EXPECT_EQ(calibrate(*model, 3, {}), ranges);
}

TEST(EightBits, NoTwoNodesShareTheNameThatTheirRangeGoesBy) {
  for (const models::BuiltinModel& builtin : models::builtin_models()) {
    const models::Graph graph = models::open_model({.model = builtin.name})->graph();
    std::set<std::string> names;
    for (const models::Node& node : graph.nodes) EXPECT_TRUE(names.insert(node.name).second) << node.name;
  }
}

TEST(EightBits, AnOddWidthIsNamed) {
  EXPECT_THAT(eight_bit_obstacle(narrow_resnet(24)->graph()),
              testing::HasSubstr("embedder.embedder has one of 24"));
}

}  // namespace
}  // namespace hpinfer::engine

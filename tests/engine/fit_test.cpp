// The scales that are fitted to trained weights. Seeded models stand in for those, with outliers put into
// them.
#include <gmock/gmock.h>

#include <numeric>
#include <ranges>

#include "kernels/host/precision.hpp"
#include "models/bert.hpp"
#include "models/fitted_graph.hpp"
#include "models/resnet.hpp"
#include "models/weight_views.hpp"
#include "tests/engine/runs.hpp"

namespace hpinfer::engine {
namespace {

using kernels::DataType;
using runs::EditedModel;

std::unique_ptr<models::Model> two_stage_resnet() {
  return models::make_resnet({.stem_channels = 16, .depths = {2, 1}, .channels = {64, 64}, .classes = 50},
                             models::WeightSource(1));
}

std::unique_ptr<models::Model> two_layer_bert() {
  return models::make_bert(
      {.layers = 2, .width = 64, .heads = 2, .inner_width = 128, .vocabulary = 500, .max_positions = 64},
      models::WeightSource(1));
}

/// The first `count` channels of `writer`'s output lie `offset` higher. The biases of the linear layers or 1
/// x 1 convolutions that read them, as the tensor `read`, take that back.
void lift_channels(models::Graph& graph, models::Tensor writer, models::Tensor read, int count,
                   float offset) {
  const int channels = models::output_channels(graph[writer].op);
  std::vector<float> offsets(channels);
  std::fill_n(offsets.begin(), count, offset);
  auto* const norm = std::get_if<kernels::LayerNorm>(&graph.nodes[writer].op);
  kernels::Weights& bias =
      norm != nullptr ? norm->bias : *models::product_weights(graph.nodes[writer].op).bias;
  bias = models::with_added(bias, offsets);
  for (models::Node& node : graph.nodes) {
    if (node.input != read && node.residual != read) continue;
    const models::ProductWeights product = models::product_weights(node.op);
    const std::vector<float> weights = kernels::read_weights(*product.weight);
    std::vector<float> terms(product.outputs);
    for (int output = 0; output < product.outputs; ++output) {
      terms[output] = node.residual == read ? -offsets[output]
                                            : -std::inner_product(offsets.begin(), offsets.end(),
                                                                  weights.begin() + output * channels, 0.0F);
    }
    *product.bias = models::with_added(*product.bias, terms);
  }
}

models::Tensor tensor_named(const models::Graph& graph, std::string_view name) {
  return static_cast<models::Tensor>(std::ranges::find(graph.nodes, name, &models::Node::name) -
                                     graph.nodes.begin());
}

class Fitting : public testing::Test {
 protected:
  /// Fails the check with the scales of seeded weights, and passes it with a fit, unless a block is skipped.
  static void expect_cured(EditedModel& model, DataType type) {
    const double limit = verdict::output_error_limit(records::Precision::int8);
    const auto backend = runs::open_for(type);
    const runs::Samples samples = model.check_samples();
    const auto worst = [&](const models::Model& tried, const models::Precision& precision) {
      const verdict::OutputCheck check(
          host_outputs(model, samples, 1, {}, type == DataType::fp8, {}, precision.fit));
      return runs::error_range(check, runs::run_once(tried, *backend, precision, samples)).second;
    };
    EXPECT_GT(worst(model, runs::calibrated(model, type)), limit);
    model.origin = "a checkpoint";
    const models::Precision precision = runs::calibrated(model, type);
    EXPECT_LT(worst(model, precision), limit);
    EXPECT_GT(worst(runs::without_block(model, runs::block_names(model.edited).back()), precision), limit);
  }
};

TEST_F(Fitting, ABrightStemPassesInFp8) {
  const auto seeded = two_stage_resnet();
  EditedModel model(*seeded);
  lift_channels(model.edited, tensor_named(model.edited, "embedder.embedder"),
                tensor_named(model.edited, "embedder.pooler"), 16, 70);
  expect_cured(model, DataType::fp8);
}

TEST_F(Fitting, AFirstBlockWithoutAProjectionStaysInFp8) {
  const auto seeded = models::make_resnet(
      {.stem_channels = 64, .depths = {1}, .channels = {64}, .classes = 50}, models::WeightSource(1));
  EditedModel model(*seeded);
  model.origin = "a checkpoint";
  for (const models::Node& node : in_precision(model.edited, runs::calibrated(model, DataType::fp8)).nodes)
    EXPECT_NE(node.formats.output.type, DataType::int8) << node.name;
}

TEST_F(Fitting, AnOutlierOfANormPassesInInt8) {
  const auto seeded = two_layer_bert();
  EditedModel model(*seeded);
  const models::Tensor norm = tensor_named(model.edited, "encoder.layer.0.output.LayerNorm");
  lift_channels(model.edited, norm, norm, 1, 300);
  expect_cured(model, DataType::int8);
}

TEST_F(Fitting, ChannelScalesLeaveTheAnswersInFp32AsTheyWere) {
  for (const auto& seeded : {two_stage_resnet(), two_layer_bert()}) {
    EditedModel model(*seeded);
    model.origin = "a checkpoint";
    models::Fit fit = runs::calibrated(model, DataType::int8).fit;
    for (models::NodeFit& node : fit | std::views::values) node.bias_shifts.clear();
    model.edited = fitted(model.edited, fit);
    const runs::Samples samples = model.check_samples();
    const verdict::OutputCheck check(host_outputs(*seeded, samples, 1, {}));
    EXPECT_THAT(runs::error_range(check, host_outputs(model, samples, 1, {})).second,
                testing::AllOf(testing::Gt(0), testing::Lt(1e-4)));
  }
}

TEST_F(Fitting, SeededWeightsKeepTheirScalesAndTheirAnswers) {
  const auto model = two_layer_bert();
  for (const DataType type : {DataType::fp8, DataType::int8}) {
    const models::Precision precision = runs::calibrated(*model, type);
    models::Precision of_ruleset(type, precision.wide);
    of_ruleset.ranges = calibrate(*model, 1, {});
    EXPECT_TRUE(precision.fit.empty());
    EXPECT_EQ(precision.ranges, of_ruleset.ranges);
    const auto backend = runs::open_for(type);
    EXPECT_EQ(runs::run_once(*model, *backend, precision, model->check_samples()),
              runs::run_once(*model, *backend, of_ruleset, model->check_samples()));
  }
}

}  // namespace
}  // namespace hpinfer::engine

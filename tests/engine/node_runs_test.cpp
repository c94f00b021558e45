// Which nodes of the built-in models may run together, and in which sub-batches.
#include "engine/node_runs.hpp"

#include <gmock/gmock.h>

#include "engine/sub_batches.hpp"
#include "models/model.hpp"
#include "models/precision.hpp"

namespace hpinfer::engine {
namespace {

using kernels::FusionKind;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

models::Graph graph_in(const char* model, kernels::DataType type) {
  return in_precision(models::open_model({.model = model})->graph(), {type, kernels::DataType::fp16});
}

std::map<FusionKind, int> fusions_in(const models::Graph& graph) {
  std::map<FusionKind, int> counts;
  for (const FusibleRun& run : fusible_runs(graph)) ++counts[run.kind];
  return counts;
}

TEST(NodeRuns, EveryBlockAndLayerOfTheModelsIsFound) {
  const auto in = [](const char* model) { return fusions_in(graph_in(model, kernels::DataType::fp16)); };
  EXPECT_THAT(in("resnet50"),
              ElementsAre(Pair(FusionKind::pooled_stem, 1), Pair(FusionKind::bottleneck, 16)));
  EXPECT_THAT(in("llama3.1-8b"),
              ElementsAre(Pair(FusionKind::gated_product, 32), Pair(FusionKind::rotated_product, 32)));
  EXPECT_THAT(in("bert-large"), IsEmpty());
}

TEST(NodeRuns, ATensorThatIsReadLaterIsNotFusedAway) {
  models::Graph graph(4, 1, 1);
  const models::Tensor product = graph.add("", kernels::Linear{}, models::request_tensor);
  const models::Tensor gate = graph.add("", kernels::GatedSilu{}, product);
  EXPECT_THAT(fusions_in(graph), ElementsAre(Pair(FusionKind::gated_product, 1)));
  graph.add("", kernels::Linear{}, gate, product);
  EXPECT_THAT(fusions_in(graph), IsEmpty());
}

TEST(NodeRuns, ResNetsRunsEndWhereItsMapsAreHalved) {
  const models::Graph graph = graph_in("resnet50", kernels::DataType::fp8);
  std::vector<std::string> ends;
  for (const NodeRun& run : feature_map_runs(graph)) ends.push_back(graph[run.last].name);
  EXPECT_THAT(ends, ElementsAre("encoder.stages.1.layers.0.layer.2", "encoder.stages.2.layers.0.layer.2",
                                "encoder.stages.3.layers.0.layer.2", "encoder.stages.3.layers.2.layer.2"));
  EXPECT_THAT(feature_map_runs(graph_in("bert-large", kernels::DataType::fp8)), IsEmpty());
}

TEST(NodeRuns, SubBatchesFitAnH100sCache) {
  const auto sizes = [](kernels::DataType type, int run, int samples, std::size_t cache_bytes = 50U << 20U) {
    const models::Graph graph = graph_in("resnet50", type);
    return sub_batch_sizes(graph, feature_map_runs(graph).at(run), samples, cache_bytes);
  };
  using enum kernels::DataType;
  // An image has 56 x 56 x 640 bytes live at once, and 0.55 MB enter and leave: 2.56 MB, so 20 fit.
  EXPECT_THAT(sizes(fp8, 0, 256), ElementsAre(16, 8));
  EXPECT_THAT(sizes(fp16, 0, 256), ElementsAre(8, 4));
  EXPECT_THAT(sizes(fp8, 1, 256), ElementsAre(32, 16));
  EXPECT_THAT(sizes(fp8, 0, 40), ElementsAre(8));
  EXPECT_THAT(sizes(fp8, 0, 8), IsEmpty());
  EXPECT_THAT(sizes(fp8, 0, 256, 0), IsEmpty()) << "the host has no sub-batches";
}

TEST(NodeRuns, NothingInARunOverwritesItsInput) {
  for (const char* model : {"resnet50", "llama-tiny"}) {
    const models::Graph graph = graph_in(model, kernels::DataType::fp8);
    const kernels::Shape shape{2, 2, 1};
    const BufferPlan plan = plan_buffers(graph, shape);
    const auto end_of = [&](models::Tensor tensor) {
      return plan.offsets[tensor] +
             models::output_bytes(graph[tensor].op, shape, graph[tensor].formats.output.type);
    };
    std::vector<NodeRun> runs = feature_map_runs(graph);
    for (const FusibleRun& run : fusible_runs(graph)) runs.push_back(run.nodes);
    for (const NodeRun& run : runs) {
      const models::Tensor input = graph[run.first].input;
      for (models::Tensor node = run.first; input >= 0 && node <= run.last; ++node)
        EXPECT_TRUE(end_of(node) <= plan.offsets[input] || end_of(input) <= plan.offsets[node])
            << graph[node].name;
    }
  }
}

}  // namespace
}  // namespace hpinfer::engine

// Convolutions that run together, through the engine: each way against the reference, and against the ops one
// by one.
#include <gmock/gmock.h>

#include "engine/loaded_graph.hpp"
#include "engine/workspace.hpp"
#include "kernels/conformance/draws.hpp"
#include "models/resnet.hpp"
#include "tests/kernels/cuda/fusion_test.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::SizeIs;

/// The convolutions of a seeded ResNet, for images of another size.
models::Graph resnet_maps(const models::ResNetConfig& config, int image_size) {
  models::Graph graph = models::make_resnet(config, models::WeightSource(1))->graph();
  graph.nodes.resize(graph.nodes.size() - 2);
  graph.row_bytes = 3 * image_size * image_size;
  std::get<Checksum>(graph.nodes[0].op).words_per_row = 1;
  std::vector<int> sizes{0};
  const auto resize = [&](auto& op, int size) {
    op.in_size = size;
    sizes.push_back(op.out_size());
  };
  for (models::Node& node : graph.nodes) {
    if (auto* stem = std::get_if<ImageConv>(&node.op)) resize(stem->conv, image_size);
    if (auto* pool = std::get_if<MaxPool>(&node.op)) resize(*pool, sizes[node.input]);
    if (auto* conv = std::get_if<Conv>(&node.op)) resize(*conv, sizes[node.input]);
  }
  // So that the last map is in 8 bits too.
  graph.add("reader", AveragePool{sizes.back(), config.channels.back()}, graph.size() - 1);
  return graph;
}

/// Neighbours get different ranges, so that a wrong scale shows.
models::Graph with_formats(const models::Graph& graph, DataType type, DataType wide) {
  models::Precision precision(type, wide);
  for (int node = 0; node < graph.size(); ++node)
    precision.ranges[graph[node].name] = std::ldexp(6.0F, node % 3);
  return in_precision(graph, is_8_bit(type) ? precision : wide);
}

/// The last feature map, for seeded images. The arena first holds what other images left there.
std::vector<float> last_map(Backend& backend, const models::Graph& graph, int samples) {
  const Shape shape{samples, samples, 1};
  const engine::Arena arena(graph, shape, backend.device());
  engine::BatchBuffers buffers(graph, shape, backend.device());
  engine::LoadedGraph loaded(graph, backend, {});
  const engine::DrainedStream stream(backend.device());
  conformance::Draws draws(DataType::fp32);
  const auto upload_images = [&] {
    const std::vector<std::byte> images = draws.bytes(samples * graph.row_bytes);
    buffers.fill_requests(images, samples, *stream);
    stream->synchronize();
  };
  upload_images();
  loaded.reserve_scratch({&shape, 1});
  const auto wiring = [&](models::Tensor node) { return arena.operands(node, buffers.ports()); };
  const Launch launch = backend.combine(loaded.prepare(shape, wiring, *stream), *stream);
  upload_images();
  launch(*stream);
  stream->synchronize();
  const models::Tensor last = graph.size() - 2;
  std::vector<float> values(models::output_elements(graph[last].op, shape));
  widen(wiring(last).output, graph[last].formats.output, values);
  return values;
}

class FusedConvs : public FusionTest {
 protected:
  /// A backend follows the table without tuning. It would replace a plan that it does not have.
  static std::vector<float> map_with(const TuningTable& table, const models::Graph& graph, int samples,
                                     const Offers& offers = {}) {
    const auto backend = open_emulated(offers, 2);
    backend->tuning() = table;
    std::vector<float> values = last_map(*backend, graph, samples);
    for (const auto& [key, plan] : table) EXPECT_EQ(backend->tuning()[key], plan);
    return values;
  }
};
INSTANTIATE_TEST_SUITE_P(Emulated, FusedConvs,
                         testing::Values(DataType::fp16, DataType::bf16, DataType::fp8, DataType::int8));

TEST_P(FusedConvs, TheStemAndTheFirstStageAgreeWithTheReference) {
  // Maps of 17 and 9: bands, strips and the ring end within an image, and the pool's last window is cut.
  const models::Graph maps = resnet_maps({.depths = {2}, .channels = {256}}, 34);
  const models::Graph graph = with_formats(maps, GetParam(), wide());
  constexpr int samples = 5;
  const std::vector<float> expected =
      last_map(*open_reference(1), with_formats(maps, GetParam(), DataType::fp32), samples);
  // The tuner compares each of their plans with the ops one by one.
  const auto tuned = open_emulated({}, 2);
  last_map(*tuned, graph, 1);
  expect_none_dropped(*tuned);
  ASSERT_THAT(keys_from(tuned->tuning(), "pooled"), SizeIs(1));
  ASSERT_THAT(keys_from(tuned->tuning(), "bottleneck"), SizeIs(2));

  TuningTable table;
  for (const auto& [key, plan] : tuned->tuning()) {
    std::string larger = key;
    table[larger.replace(key.find(" 1x"), 2, " " + std::to_string(samples))] = plan;
  }
  const auto map_by = [&](const std::string& stem, const std::string& block) {
    return map_with(forcing(forcing(table, "pooled", stem), "bottleneck", block), graph, samples);
  };
  const std::vector<float> apart = map_by("apart", "apart");
  for (const auto& fused :
       {map_by("own pooled stem by warpgroups, rows 8", "own bottleneck by warpgroups, strips 4, waves 1"),
        map_by("own pooled stem by warps, rows 2", "own bottleneck by warps, strips 2, waves 1")}) {
    EXPECT_LT(errors_of(fused, expected).first, tolerance());
    if (GetParam() == DataType::int8) {
      EXPECT_TRUE(fused == apart) << "sums of integers are exact";
    } else if (!is_8_bit(GetParam())) {
      EXPECT_LT(errors_of(fused, expected).second, 12 * tolerance());
    }
  }
}

TEST_P(FusedConvs, SubBatchesGiveWhatTheWholeBatchDoes) {
  const models::Graph maps = resnet_maps({.stem_channels = 16, .depths = {1, 2}, .channels = {64, 128}}, 16);
  const models::Graph graph = with_formats(maps, GetParam(), wide());
  constexpr int samples = 4;
  const Offers offers{.cache_bytes = 9000 * size_of(GetParam())};
  const auto tuned = open_emulated(offers, 2);
  last_map(*tuned, graph, samples);
  for (const auto& [key, plan] : tuned->tuning())
    EXPECT_FALSE(key.ends_with(" dropped")) << key << ": " << plan;
  ASSERT_THAT(keys_from(tuned->tuning(), "sub-batches"), SizeIs(2));
  const std::vector<float> whole =
      map_with(forcing(tuned->tuning(), "sub-batches", "4 at a time"), graph, samples, offers);
  EXPECT_LT(
      errors_of(whole, last_map(*open_reference(1), with_formats(maps, GetParam(), DataType::fp32), samples))
          .first,
      2 * tolerance());
  EXPECT_TRUE(map_with(forcing(tuned->tuning(), "sub-batches", "2 at a time"), graph, samples, offers) ==
              whole);
}

/// Only in one precision, since it takes seconds.
class FusedConvsOnce : public FusedConvs {};
INSTANTIATE_TEST_SUITE_P(Emulated, FusedConvsOnce, testing::Values(DataType::fp16));

TEST_P(FusedConvsOnce, TheKernelsTakeResNet50sOwnSizes) {
  const models::Graph maps = resnet_maps({.depths = {1}, .channels = {256}}, 224);
  const TuningTable table{{"pooled conv fp16 1x115x115x16 to fp16 64 kernel 4 stride 1 padding 0 relu",
                           "own pooled stem by warpgroups, rows 8"},
                          {"bottleneck from conv fp16 1x56x56x64 to fp16 64 kernel 1 stride 1 padding 0 relu",
                           "own bottleneck by warpgroups, strips 4, waves 3"}};
  const auto [overall, largest] =
      errors_of(map_with(table, with_formats(maps, GetParam(), wide()), 1),
                last_map(*open_reference(1), in_precision(maps, DataType::fp32), 1));
  EXPECT_LT(overall, tolerance());
  EXPECT_LT(largest, 12 * tolerance());
}

TEST_P(FusedConvsOnce, NoUnprovenKernelCompetesUnlessItIsNamed) {
  const models::Graph graph =
      with_formats(resnet_maps({.depths = {1}, .channels = {256}}, 8), GetParam(), wide());
  const auto tried = [&](const char* enabled) {
    setenv("HPINFER_ENABLE", enabled, 1);
    const auto backend = open_emulated();
    last_map(*backend, graph, 1);
    EXPECT_EQ(backend->warnings().size(), *enabled == '\0' ? 1U : 2U);
    return std::pair(keys_from(backend->tuning(), "pooled").size(),
                     keys_from(backend->tuning(), "bottleneck").size());
  };
  EXPECT_THAT(tried(""), testing::Pair(0, 0));
  EXPECT_THAT(tried("bottleneck"), testing::Pair(0, 1));
  EXPECT_THAT(tried("fp8-flash, pooled-stem"), testing::Pair(1, 0));
  EXPECT_THAT([&] { tried("stem"); }, testing::ThrowsMessage<BadSetting>(testing::HasSubstr(
                                          "HPINFER_ENABLE: 'stem' is not one of pooled-stem,")));
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

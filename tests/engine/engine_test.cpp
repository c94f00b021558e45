#include <gmock/gmock.h>

#include <random>

#include "engine/buckets.hpp"
#include "engine/buffer_plan.hpp"
#include "kernels/checksum.hpp"
#include "models/bert.hpp"
#include "models/resnet.hpp"
#include "tests/engine/runs.hpp"
#include "tests/engine/watched_backend.hpp"

namespace hpinfer::engine {
namespace {

using namespace runs;
using kernels::DataType;
using kernels::Shape;
using models::Graph;
using models::open_model;
using models::Tensor;

std::unique_ptr<models::Model> small_bert() {
  return models::make_bert(
      {.layers = 2, .width = 32, .heads = 2, .inner_width = 64, .vocabulary = 500, .max_positions = 100},
      models::WeightSource(1));
}

std::unique_ptr<models::Model> small_resnet() {
  return models::make_resnet({.stem_channels = 8, .depths = {1, 2}, .channels = {32, 64}, .classes = 10},
                             models::WeightSource(1));
}

std::unique_ptr<models::Model> delay(double milliseconds, std::int64_t payload = 64) {
  return open_model({.model = "delay", .service_time_ms = milliseconds, .payload_bytes = payload});
}

Samples first_samples(const models::Model& model, int count) {
  Samples samples(count);
  for (int index = 0; index < count; ++index) samples[index] = model.sample(index);
  return samples;
}

std::unique_ptr<Engine> ready_engine(const models::Model& model, kernels::Backend& backend, int batch) {
  auto engine = make_engine(model, backend, DataType::fp32, batch, {});
  engine->prepare(batch);
  return engine;
}

/// Runs the graph in thought: each tensor stamps its bytes, and must still own them all when it is read.
void expect_no_live_overlap(const Graph& graph, const Shape& shape,
                            Residuals output_errors = Residuals::kept) {
  const BufferPlan plan = plan_buffers(in_precision(graph, DataType::bf16), shape, output_errors);
  std::vector<Tensor> owners((plan.bytes + 255) / 256);
  const auto blocks = [&](Tensor tensor) {
    const std::size_t count =
        (models::output_bytes(graph[tensor].op, graph[tensor].shape(shape), DataType::bf16) + 255) / 256;
    EXPECT_EQ(plan.offsets[tensor] % 256, 0U);
    if (plan.offsets[tensor] / 256 + count > owners.size())
      throw std::out_of_range("a tensor leaves the plan");
    return std::span(owners).subspan(plan.offsets[tensor] / 256, count);
  };
  for (Tensor node = 1; node < graph.size(); ++node) {
    const auto intact = [&](Tensor read) {
      return read <= models::checksum_tensor || read == graph.answer() ||
             std::ranges::count(blocks(read), read) == std::ssize(blocks(read));
    };
    const Tensor residual = graph[node].residual;
    ASSERT_TRUE(intact(residual)) << "node " << node;
    if (node != graph.answer() && node != graph.choices()) std::ranges::fill(blocks(node), node);
    const bool in_place = output_errors == Residuals::overwritten && residual > 0 &&
                          plan.offsets[residual] == plan.offsets[node];
    ASSERT_TRUE(intact(graph[node].input) && (in_place || intact(residual))) << "node " << node;
  }
}

TEST(BufferPlan, NoLiveTensorsOverlap) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    Graph graph(4, 1, 1);
    graph.add("", kernels::LayerNorm{.width = 1 + below(900)}, models::request_tensor);
    for (int node = below(40); node > 0; --node) {
      const Tensor input = graph.size() - 1 - below(std::min(3, graph.size() - 1));
      const Tensor residual = below(2) == 0 ? models::no_tensor : 1 + below(graph.size() - 1);
      graph.add("", kernels::Linear{.out_features = 1 + below(900)}, input, residual);
    }
    expect_no_live_overlap(graph, {3, 3, 1});
  }
  for (const auto& builtin : models::builtin_models()) {
    const Graph graph = open_model({.model = builtin.name})->graph();
    expect_no_live_overlap(graph,
                           graph.choices() == models::no_tensor ? largest_bucket(graph, 1) : Shape{1, 2, 2});
  }
}

TEST(BufferPlan, AConvolutionOverwritesOnlyAResidualThatNothingElseNeeds) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 300; ++trial) {
    Graph graph(4, 1, 1);
    graph.add("", kernels::LayerNorm{.width = 256}, models::request_tensor);
    const auto recent = [&] { return graph.size() - 1 - below(std::min(4, graph.size() - 1)); };
    for (int node = below(40); node > 0; --node) {
      const Tensor input = recent();
      graph.add("", kernels::Conv{.in_size = 1, .out_channels = 256 * (1 + below(2))}, input, recent());
    }
    expect_no_live_overlap(graph, {3, 3, 1}, Residuals::overwritten);
  }
  const Graph resnet = in_precision(open_model({.model = "resnet50"})->graph(), DataType::bf16);
  const BufferPlan plan = plan_buffers(resnet, {1, 1, 1}, Residuals::overwritten);
  int blocks = 0;
  for (Tensor node = 1; node < resnet.size(); ++node)
    blocks += resnet[node].residual > 0 && plan.offsets[node] == plan.offsets[resnet[node].residual] ? 1 : 0;
  EXPECT_EQ(blocks, 16);
}

TEST(BufferPlan, TakesNoMoreThanIsLiveAtOnce) {
  const auto elements = [](const char* name) {
    return plan_buffers(in_precision(open_model({.model = name})->graph(), DataType::bf16), {1, 1, 1}).bytes /
           2;
  };
  EXPECT_EQ(elements("bert-large"), 1024U + 4096 + 1024);
  // At the end of the first block: its input, which a fused kernel still reads, the shortcut, and the last
  // convolution's input and output.
  EXPECT_EQ(elements("resnet50"), 56U * 56 * (64 + 256 + 64 + 256));
}

/// The share of the rows computed that are padding, over consecutive runs of `batch` samples.
double padding(const models::Model& model, int batch, int max_batch, bool gpu) {
  const Graph graph = model.graph();
  const std::vector<Shape> shapes = buckets(graph, max_batch, gpu);
  double used = 0;
  double computed = 0;
  for (int run = 0; run < 20; ++run) {
    int rows = 0;
    for (int index = run * batch; index < (run + 1) * batch; ++index)
      rows += graph.max_rows == 1 ? 1 : static_cast<int>(model.sample(index).size() / graph.row_bytes);
    used += rows;
    computed +=
        std::ranges::find_if(shapes, [&](Shape s) { return s.rows >= rows && s.samples >= batch; })->rows;
  }
  return 1 - used / computed;
}

TEST(Buckets, PadLittle) {
  const auto bert = open_model({.model = "bert-large"});
  const auto resnet = open_model({.model = "resnet50"});
  for (const int batch : {2, 4, 8, 16, 32}) EXPECT_LT(padding(*bert, batch, 32, false), 0.03) << batch;
  for (const int batch : {8, 24, 100, 128}) EXPECT_LT(padding(*bert, batch, 128, true), 0.08) << batch;
  for (int batch = 1; batch <= 32; ++batch) EXPECT_EQ(padding(*resnet, batch, 64, false), 0);
  for (int batch = 24; batch <= 500; batch += 3) EXPECT_LT(padding(*resnet, batch, 500, true), 0.22) << batch;
  EXPECT_EQ(padding(*resnet, 500, 500, true), 0);
}

TEST(Buckets, AreFewOnAGpu) {
  EXPECT_LE(buckets(open_model({.model = "resnet50"})->graph(), 512, true).size(), 24U);
  EXPECT_LE(buckets(open_model({.model = "bert-large"})->graph(), 512, true).size(), 64U);
  EXPECT_LE(buckets(delay(1)->graph(), 65536, true).size(), 5U);
}

/// Random batches, two in flight, so that buckets and slots hold what earlier batches left there.
void expect_answers_whatever_the_batch(const models::Model& model, kernels::Backend& backend, int max_batch) {
  Samples samples = first_samples(model, 6);
  if (const Graph graph = model.graph(); graph.max_rows > 1) {
    samples[0].resize(graph.row_bytes);
    samples[1].resize(model.max_input_bytes());
  }
  Outputs alone;
  for (const auto& sample : samples) alone.push_back(host_outputs(model, {&sample, 1}, 1, {}).front());

  const auto engine = make_engine(model, backend, DataType::fp32, max_batch, {});
  std::mt19937 random(1);
  for (int round = 0; round < 6; ++round) {
    const int limit = round < 2 ? 2 : max_batch;
    engine->prepare(limit);
    std::array<std::vector<std::uint64_t>, Engine::slots> checksums;
    std::array<std::vector<float>, Engine::slots> outputs;
    for (int slot = 0; slot < Engine::slots; ++slot) {
      Batch batch;
      for (auto count = 1 + random() % limit; count > 0; --count) {
        const auto pick = random() % samples.size();
        batch.pieces.emplace_back(samples[pick]);
        batch.sample_bytes.push_back(samples[pick].size());
        checksums[slot].push_back(kernels::checksum(samples[pick]));
        outputs[slot].insert(outputs[slot].end(), alone[pick].begin(), alone[pick].end());
      }
      engine->submit(batch);
    }
    for (int slot = 0; slot < Engine::slots; ++slot) {
      const Answers answers = await(*engine);
      EXPECT_THAT(answers.checksums, testing::ElementsAreArray(checksums[slot]));
      const auto near = [](float a, float b) { return std::abs(a - b) < 2e-3; };
      EXPECT_TRUE(std::ranges::equal(answers.outputs, outputs[slot], near));
    }
  }
}

TEST(Engine, AnAnswerIsTheSameWhateverItIsBatchedWith) {
  for (const auto& model : {small_bert(), small_resnet()}) {
    expect_answers_whatever_the_batch(*model, *kernels::open_reference(1), 7);
    if (kernels::built_with_cpu()) expect_answers_whatever_the_batch(*model, *kernels::open_cpu(1), 7);
  }
}

TEST(Engine, OnAGpuEveryStepRunsBeforeItIsCombined) {
  for (const auto& model : {small_bert(), small_resnet()}) {
    WatchedBackend gpu;
    expect_answers_whatever_the_batch(*model, gpu, 7);
    EXPECT_GT(gpu.counts.combined_steps, 0);
    EXPECT_EQ(gpu.counts.combined_cold_steps, 0);
  }
}

TEST(Engine, ABatchTakesOneCopyPerRunOfPiecesAndNoAllocationOrWait) {
  const auto model = delay(0);
  WatchedBackend gpu;
  const auto engine = ready_engine(*model, gpu, 4);
  const models::SamplePool pool(*model, gpu.device());
  gpu.counts = {};
  engine->submit({{pool.run(0, 1), pool.run(1, 2), pool.run(7, 1)}, {64, 64, 64, 64}});
  EXPECT_THAT(await(*engine).checksums,
              testing::ElementsAre(pool[0].checksum, pool[1].checksum, pool[2].checksum, pool[7].checksum));
  EXPECT_EQ(gpu.counts.copies, 4);  // starts, two runs, checksums
  EXPECT_EQ(gpu.counts.allocated_bytes, 0U);
  EXPECT_EQ(gpu.counts.synchronizations, 0);
}

TEST(Engine, StaysWithinItsEstimateOfMemory) {
  for (const auto& model : {small_bert(), small_resnet(), delay(0, 4096)}) {
    WatchedBackend gpu;
    const auto engine = ready_engine(*model, gpu, 2);
    EXPECT_LE(gpu.counts.allocated_bytes, device_bytes_needed(*model, DataType::fp32, 2));
  }
  const auto bert = open_model({.model = "bert-large"});
  const double weights = 2.0 * static_cast<double>(bert->parameters());
  EXPECT_THAT(device_bytes_needed(*bert, DataType::bf16, 1) / weights,
              testing::AllOf(testing::Gt(1), testing::Lt(2)));
}

TEST(Engine, ComputeTimeLeavesOutWaitingForTheOtherSlot) {
  const auto model = delay(20);
  const auto backend = kernels::open_reference(1);
  const auto engine = ready_engine(*model, *backend, 1);
  const Samples samples = first_samples(*model, 1);
  EXPECT_FALSE(engine->poll());
  const auto start = std::chrono::steady_clock::now();
  engine->submit(batch_of(samples));
  engine->submit(batch_of(samples));
  const double first_s = await(*engine).compute_s;
  const double second_s = await(*engine).compute_s;
  EXPECT_GE(std::min(first_s, second_s), 0.0199);
  EXPECT_LE(first_s + second_s,
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

TEST(Engine, DelayTakesTheLargestBatch) {
  const auto model = delay(0, 4);
  const auto backend = kernels::open_reference(1);
  const auto engine = ready_engine(*model, *backend, 65536);
  const Samples samples = first_samples(*model, 65536);
  engine->submit(batch_of(samples));
  const Answers answers = await(*engine);
  EXPECT_TRUE(answers.outputs.empty());
  EXPECT_TRUE(std::ranges::equal(answers.checksums, samples, {}, {},
                                 [](const auto& sample) { return kernels::checksum(sample); }));
}

TEST(Engine, RefusesWhatItCannotRunAndEndsWithWorkInFlight) {
  const auto model = small_bert();
  const auto backend = kernels::open_reference(1);
  const Samples two = first_samples(*model, 2);
  auto engine = make_engine(*model, *backend, DataType::fp32, 4, {});
  EXPECT_THROW(engine->prepare(5), std::invalid_argument);
  engine->prepare(2);
  EXPECT_THROW(engine->submit(batch_of(first_samples(*model, 3))), std::logic_error);
  EXPECT_THROW(engine->submit({}), std::invalid_argument);
  EXPECT_THROW(engine->submit({{two[0]}, {4}}), std::invalid_argument);
  EXPECT_THROW(engine->submit(batch_of({std::vector<std::byte>(4 * 101)})), std::invalid_argument);
  engine->submit(batch_of(two));
  engine->submit(batch_of(two));
  EXPECT_THROW(engine->submit(batch_of(two)), std::logic_error);
  engine.reset();
}

class CheckSamples : public testing::TestWithParam<const char*> {};

TEST_P(CheckSamples, TellRoundingFromFaults) {
  const auto backend = kernels::built_with_cpu() ? kernels::open_cpu(2) : kernels::open_reference(2);
  const auto model = open_model({.model = GetParam()});
  const Samples check_samples = model->check_samples();
  Outputs expected = host_outputs(*model, check_samples, 2, {});
  const verdict::OutputCheck check(expected);
  const auto output_errors = [&](const models::Model& tried) {
    return error_range(check, run_once(tried, *backend, backend->precisions().front(), check_samples));
  };
  const double limit = verdict::output_error_limit(records::Precision::bf16);
  EXPECT_LT(output_errors(*model).second, limit / 2);
  EXPECT_GT(output_errors(without_block(*model, block_names(model->graph()).back())).first, 2 * limit);
  if (model->graph().max_rows > 1) {
    EXPECT_GT(output_errors(with_uniform_attention(*model)).first, 2 * limit);
  }
  std::ranges::reverse(expected);
  EXPECT_GT(error_range(check, expected).first, 2 * limit);
}

INSTANTIATE_TEST_SUITE_P(Builtin, CheckSamples, testing::Values("resnet50", "bert-base"));

}  // namespace
}  // namespace hpinfer::engine

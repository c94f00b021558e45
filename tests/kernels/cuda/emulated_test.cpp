// The backend's own kernels and runtime, on the CPU and against the reference.
#include <gmock/gmock.h>

#include <utility>

#include "kernels/conformance/draws.hpp"
#include "kernels/cuda/attention_kernels.hpp"
#include "kernels/cuda/paged.hpp"
#include "kernels/host/precision.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"
#include "tests/kernels/cuda/emulator/fibers.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

OpCase image_conv_case(int size, int kernel, int stride, int padding) {
  const Conv conv{size, 3, 8, kernel, stride, padding, patterned(8 * kernel * kernel * 3), patterned(8)};
  OpCase made = image_case("image conv of size " + std::to_string(size),
                           ImageConv{{0.5F, 0.4F, 0.3F}, {0.2F, 0.3F, 0.4F}, conv}, 0,
                           conv.out_size() * conv.out_size() * 8);
  for (int i = 0; i < 2 * size * size * 3; ++i) made.raw_input.push_back(static_cast<std::byte>(i * i % 251));
  return made;
}

/// A prompt, and then a second chunk of it beside a sample that decodes and an unused one.
OpCase paged_case(std::string name, PagedAttention op) {
  op.scale = 0.25F;
  op.pages_per_sample = 3;
  op.cache_pages = 6;
  const auto step = [&](Shape shape, std::vector<std::int32_t> starts, std::vector<std::int32_t> past) {
    return OpCase{.name = name,
                  .op = op,
                  .shape = shape,
                  .starts = std::move(starts),
                  .input = pattern(shape.rows * (op.heads + 2 * op.kv_heads) * op.head_size),
                  .outputs_per_row = static_cast<std::size_t>(op.heads * op.head_size),
                  .past = std::move(past),
                  .pages = {4, 0, 3, 1, 5, 2, 0, 0, 0}};
  };
  OpCase made = step({3, 38, 35}, {0, 35, 37, 37}, {0, 0, 0});
  made.later = {step({3, 6, 4}, {0, 1, 5, 5}, {35, 2, 0})};
  made.cache = pattern(op.cache_pages * op.page_elements());
  return made;
}

PagedAttention normed(PagedAttention op) {
  conformance::Draws draws(DataType::fp16);
  op.head_norm = {0.125F, draws.weights(op.head_size, 0.25F, 1), draws.weights(op.head_size, 0.25F, 1)};
  return op;
}

class EveryPrecision : public testing::TestWithParam<DataType> {};
INSTANTIATE_TEST_SUITE_P(Emulated, EveryPrecision,
                         testing::Values(DataType::fp16, DataType::bf16, DataType::fp32));

TEST_P(EveryPrecision, OpsAgreeWithTheReference) {
  const auto backend = open_emulated();
  for (const auto& op_case : conformance::op_cases(GetParam()))
    expect_conforms(*backend, op_case, GetParam());
  expect_none_dropped(*backend);
}

class EightBits : public testing::TestWithParam<DataType> {};
INSTANTIATE_TEST_SUITE_P(Emulated, EightBits, testing::Values(DataType::fp8, DataType::int8));

TEST_P(EightBits, OpsAgreeWithTheReferenceInEveryPlan) {
  const auto backend = open_emulated();
  for (const auto& op_case : conformance::op_cases(GetParam()))
    expect_conforms(*backend, op_case, GetParam());
  expect_none_dropped(*backend);
}

TEST(Emulated, KernelsTakeSizesThatFitNoPackOrTile) {
  const auto norm = [](int width) { return LayerNorm{width, 1e-5F, patterned(width), patterned(width)}; };
  OpCase unaligned = image_case("checksum of long, unaligned samples", Checksum{20001}, 0, 0);
  unaligned.output = conformance::Output::checksums;
  for (int i = 0; i < 2 * 20001 * 4; ++i) unaligned.raw_input.push_back(static_cast<std::byte>(i % 251));
  const auto backend = open_emulated();
  for (const auto& op_case : {
           text_case("layer norm, odd width", norm(101), 101, 101),
           text_case("layer norm over several warps", norm(2600), 2600, 2600),
           text_case("layer norm as wide as GPT-J's", norm(4096), 4096, 4096),
           text_case("gated silu, odd width", GatedSilu{13}, 26, 13),
           text_case("attention, head size 13", Attention{2, 13, 1}, 3 * 26, 26),
           text_case("attention, head size 136", Attention{1, 136, 0.25F}, 3 * 136, 136),
           text_case("linear, odd sizes", Linear{261, 3, patterned(3 * 261), patterned(3)}, 261, 3),
           image_case("max pool, odd channels", MaxPool{5, 11}, 25 * 11, 9 * 11),
           image_case("max pool, long rows", MaxPool{20, 200}, 400 * 200, 100 * 200),
           image_case("average pool, odd channels", AveragePool{3, 523}, 9 * 523, 523),
           image_conv_case(9, 3, 1, 1),
           image_conv_case(15, 7, 2, 3),
           image_conv_case(16, 4, 4, 0),
           unaligned,
           paged_case("paged attention, head size 22", {3, 1, 22, 0, {{1, 0.5F, 0.1F, 0.03F, 0.01F}}}),
           paged_case("paged attention, head size 96", {1, 1, 96, 0, {{1, 0.1F}, true}}),
           paged_case("paged attention, groups of 19", {19, 1, 32, 0, {}}),
           paged_case("head norm, head size 22", normed({3, 1, 22, 0, {{1, 0.5F, 0.1F}}})),
           paged_case("head norm, heads in two blocks", normed({20, 2, 96, 0, {{1, 0.1F}, true}})),
           image_case("rms norm as wide as Llama 405B's", RmsNorm{16384, 1e-5F, patterned(16384)}, 16384,
                      16384),
       })
    expect_conforms(*backend, op_case);
}

TEST(Emulated, AnFp8CacheTakesHeadsThatFitNoPackOrPanel) {
  const auto backend = open_emulated();
  for (const int head_size : {22, 40, 96}) {
    OpCase made = paged_case("head size " + std::to_string(head_size), {3, 1, head_size});
    made.narrowed.fp8_cache = {0x1p-6F, 0x1p-7F};
    expect_conforms(*backend, made);
  }
}

TEST(Emulated, ArgMaxReadsAlignedRowsInPacksAndThenTheirEnds) {
  constexpr int tokens = 33'004;
  std::vector<float> logits = pattern(4 * tokens);
  logits[tokens + 32'999] = logits[2 * tokens + 33'003] = logits[3 * tokens + 9000] = 5;
  logits[3 * tokens + 8200] = logits[3 * tokens + 8201] = 5;
  const auto bytes = std::as_bytes(std::span(logits));
  expect_conforms(*open_emulated(), {.name = "arg max",
                                     .op = ArgMax{7, tokens},
                                     .shape = {4, 4, 1},
                                     .starts = {0, 1, 2, 3, 4},
                                     .raw_input = {bytes.begin(), bytes.end()},
                                     .output = conformance::Output::checksums});
}

TEST(Emulated, TheRaggedIndexCountsElements) {
  const auto device = open_device(0, {});
  const std::vector<std::int32_t> starts{0, 3, 4, 4};
  const Buffer output = device->allocate(6 * 16 * 2);
  const Buffer scratch = device->allocate(RaggedIndex::scratch_bytes(3));
  const auto stream = device->make_stream(Priority::normal);
  index_sequences({.samples = 3, .longest = 3, .heads = 2, .head_size = 8},
                  {{3, 6, 3}, {.output = output.data(), .starts = starts.data(), .scratch = scratch.data()}},
                  *stream);
  stream->synchronize();
  const auto index = RaggedIndex::in(scratch.data(), 3);
  EXPECT_THAT(std::span(index.lengths, 3), testing::ElementsAre(3, 1, 0));
  EXPECT_THAT(std::span(index.input_offsets, 4), testing::ElementsAre(0, 144, 192, 192));
  EXPECT_THAT(std::span(index.output_offsets, 4), testing::ElementsAre(0, 48, 64, 64));
}

TEST(Emulated, WeightsArriveWholeAcrossChunksAndThreads) {
  constexpr std::int64_t count = 2'400'001;
  const auto device = open_device(0, {});
  Uploader uploader(*device);
  const auto uploaded = uploader.upload(patterned(count), count, DataType::bf16);
  EXPECT_TRUE(read_weights(weights_at(uploaded->data(), count, DataType::bf16)) == pattern(count));
  EXPECT_THAT(std::span(uploader.upload({}, 3, DataType::fp32)->as<float>(), 3), testing::Each(0));
  EXPECT_THROW((void)uploader.upload(patterned(2), 3, DataType::fp32), std::invalid_argument);
}

TEST(Emulated, SeededWeightsAreMadeOnTheDevice) {
  const RandomKey key = random_key(1, "weights");
  // Its `read` is empty. The second block's indices wrap.
  Weights weights{.count = 22, .seeded = {{key, 1, 0.5F, 7, 100, 3, 4}, {key, 0, 2, 0xFFFFFFFEU, 5, 2, 5}}};
  std::vector<float> expected;
  for (const SeededBlock& block : weights.seeded)
    for (std::uint32_t row = 0; std::cmp_less(row, block.rows); ++row)
      for (std::uint32_t column = 0; std::cmp_less(column, block.columns); ++column)
        expected.push_back(block.mean +
                           block.deviation *
                               random_bell(key, block.first_index + row * block.row_stride + column));
  const auto device = open_device(0, {});
  Uploader uploader(*device);
  const auto made = uploader.upload(weights, 22, DataType::fp16);
  EXPECT_THAT(read_weights(weights_at(made->data(), 22, DataType::fp16)),
              testing::Pointwise(testing::FloatNear(4e-3F), expected));
  weights.seeded.pop_back();
  EXPECT_THROW((void)uploader.upload(weights, 22, DataType::fp16), std::invalid_argument);
}

TEST(Emulated, TheUsualHeadSizesRunOnTensorCores) {
  for (const int head_size : {32, 64, 128, 256}) {
    EXPECT_TRUE(suits_tensor_cores({.type = DataType::fp16, .head_size = head_size}));
    EXPECT_TRUE(suits_tensor_cores({.type = DataType::bf16, .head_size = head_size}));
    EXPECT_FALSE(suits_tensor_cores({.type = DataType::fp32, .head_size = head_size}));
  }
}

TEST(Emulated, SplitsOfTheLargestModelsFitInTheWorkspace) {
  const auto backend = open_emulated({}, 132);
  for (const int pages_per_sample : {136, 8192}) {
    const auto layer = backend->load(PagedAttention{64, 8, 128, 1, {}, pages_per_sample, 1}, DataType::fp16);
    for (const int samples : {1, 16, 256, 1000})
      EXPECT_LE(layer->scratch_bytes({samples, samples, 1}), workspace_bytes);
  }
  EXPECT_THROW((void)backend->load(PagedAttention{1, 1, 264}, DataType::fp16), std::invalid_argument);
}

TEST(Emulated, AGraphKeepsItsHostFunctionsAndRecordsItsEventsAtEachLaunch) {
  const auto device = open_device(0, {});
  const auto stream = device->make_stream(Priority::normal);
  const auto outside = device->make_event();
  const auto inside = device->make_event();
  const auto calls = std::make_shared<int>(0);
  Launch graph = capture(
      [&](Stream& captured) {
        captured.call([calls] { ++*calls; });
        captured.record(*inside);
      },
      *stream);
  for (int launches = 0; launches < 2; ++launches) {
    EXPECT_EQ(*calls, launches);
    stream->record(*outside);
    stream->synchronize();
    outside->nap(1e-3);
    graph(*stream);
    stream->synchronize();
    EXPECT_GE(inside->seconds_since(*outside), 0.9e-3);
  }
  graph = nullptr;
  stream->call([calls] { ++*calls; });
  stream->synchronize();
  EXPECT_EQ(*calls, 3);
  EXPECT_EQ(calls.use_count(), 1);
}

TEST(Emulated, AHostFunctionsExceptionSurfacesInALaterEvent) {
  const auto device = open_device(0, {});
  const auto stream = device->make_stream(Priority::normal);
  const auto event = device->make_event();
  stream->call([] { throw std::runtime_error("the peer is gone"); });
  stream->call([] { ADD_FAILURE() << "a later function ran"; });
  stream->record(*event);
  EXPECT_THROW(stream->synchronize(), std::runtime_error);
  EXPECT_THAT([&] { (void)event->reached(); }, ThrowsMessage<std::runtime_error>("the peer is gone"));
}

TEST(Emulated, RunningOutOfMemoryNamesTheCallAndSize) {
  const auto allocate = [] { (void)open_device(0, {})->allocate(5'000'000'000); };
  EXPECT_THAT(allocate, ThrowsMessage<OutOfMemory>(HasSubstr("cudaMalloc of 5000000000 bytes")));
}

TEST(Emulated, AFailedCaptureLeavesTheStreamUsable) {
  const auto device = open_device(0, {});
  const auto stream = device->make_stream(Priority::normal);
  EXPECT_THROW(capture(&Stream::synchronize, *stream), std::runtime_error);
  EXPECT_NO_THROW(stream->synchronize());
}

TEST(Emulator, RefusesAShuffleByPartOfAWarp) {
  const auto divergent = [] {
    if (emulator::thread_index.x != 7) emulator::exchange({});
  };
  EXPECT_THROW(emulator::run_grid(emulator::Dim3(1), emulator::Dim3(32), divergent), std::logic_error);
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

// The backend's own source, kernels and tuning included, on the CPU and against the reference.
// cuDNN and cuBLASLt take no part: the plans that they would offer are supplied here, right and wrong.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "kernels/conformance/conformance.hpp"
#include "kernels/cuda/attention_kernels.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/paged.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/host/precision.hpp"
#include "tests/kernels/cuda/emulator/fibers.hpp"
#include "tests/kernels/cuda/emulator/reference_plans.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using conformance::OpCase;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;
using testing::ThrowsMessage;

Candidate candidate(std::string name, const Plan& plan) {
  return {std::move(name), [plan] { return plan; }};
}

Candidate solving(std::string name, const ConvProblem& problem) {
  return candidate(std::move(name), reference_plan(problem));
}

struct Offers {
  std::function<Candidates(const ConvProblem&)> conv = [](const ConvProblem& problem) {
    return problem.out_channels % 8 == 0 && !is_8_bit(problem.type) ? Candidates{solving("right", problem)}
                                                                    : Candidates{};
  };
  std::function<Candidates(const AttentionProblem&)> attention = [](const AttentionProblem&) -> Candidates {
    throw Unfit("not supported");
  };
  Version version{9, 25, 0};
  int compute_capability = 90;
};

class Supplier final : public Cudnn, public Cublas {
 public:
  explicit Supplier(Offers offers) : offers_(std::move(offers)) {}

  Version version() const override { return offers_.version; }
  Candidates conv(const ConvProblem& problem, Engines /*engines*/) override {
    return problem.is_matrix_product() ? Candidates{} : offers_.conv(problem);
  }
  Candidates product(const ConvProblem& problem) override { return offers_.conv(problem); }
  Candidates attention(const AttentionProblem& problem) override { return offers_.attention(problem); }
  Plan double_product(std::int64_t order) override { return reference_double_product(order); }

 private:
  Offers offers_;
};

std::unique_ptr<Backend> open_emulated(const Offers& offers = {}, int multiprocessors = 1) {
  Context context{open_device(0, {.name = "emulated",
                                  .compute_capability = offers.compute_capability,
                                  .processors = multiprocessors}),
                  std::make_unique<Supplier>(offers), std::make_unique<Supplier>(offers)};
  context.tuner = Tuner({.plans = 100, .final_rounds = 0});
  return make_backend(std::move(context));
}

void expect_conforms(Backend& backend, const OpCase& op_case, DataType precision = DataType::fp16) {
  const OpCheck check = check_op(backend, op_case, precision);
  EXPECT_TRUE(check.passed()) << check.op << ": " << check.error << " against " << check.limit
                              << check.failure;
}

OpCase case_named(const std::string& name) {
  static const auto cases = conformance::op_cases(DataType::fp16);
  return cases.at(std::ranges::find(cases, name, &OpCase::name) - cases.begin());
}

/// Exact in every precision.
std::vector<float> pattern(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * i % 251) / 128 - 1;
  return values;
}

Weights patterned(std::int64_t count) {
  return {count, [all = pattern(count)](std::int64_t first, std::span<float> out) {
            std::copy_n(all.begin() + first, out.size(), out.begin());
          }};
}

/// Samples of 5 and 70 rows and an unused one, in 77 rows.
OpCase text_case(std::string name, Op op, std::size_t in_width, std::size_t out_width) {
  return {.name = std::move(name),
          .op = std::move(op),
          .shape = {3, 77, 70},
          .starts = {0, 5, 75, 75},
          .input = pattern(77 * in_width),
          .outputs_per_row = out_width};
}

OpCase image_case(std::string name, Op op, std::size_t in_width, std::size_t out_width) {
  return {.name = std::move(name),
          .op = std::move(op),
          .shape = {2, 2, 1},
          .starts = {0, 1, 2},
          .input = pattern(2 * in_width),
          .outputs_per_row = out_width};
}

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

/// A plan of our own that is wrong would otherwise go unseen, since the tuner takes another.
void expect_none_dropped(Backend& backend) {
  for (const auto& [key, why] : backend.tuning())
    EXPECT_FALSE(key.ends_with(" dropped") && why.find("own ") != std::string::npos) << key << ": " << why;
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
       })
    expect_conforms(*backend, op_case);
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

TEST(Emulated, WrongConvPlansAreDroppedForOneWithOurOwnFinish) {
  Offers offers;
  offers.conv = [](const ConvProblem& problem) {
    if (!problem.bias) return Candidates{solving("bare", problem)};
    ConvProblem forgetful = problem;
    forgetful.residual = false;
    ConvProblem short_of_a_sample = problem;
    --short_of_a_sample.samples;
    return Candidates{solving("forgetful", forgetful), solving("short", short_of_a_sample)};
  };
  for (const char* name : {"conv 3x3 + residual", "conv 1x1 + residual + relu", "linear + residual + gelu"}) {
    const auto backend = open_emulated(offers);
    expect_conforms(*backend, case_named(name));
    EXPECT_THAT(backend->tuning(), Contains(Pair(HasSubstr("conv fp16"), "bare + own finish")));
    EXPECT_THAT(backend->tuning(),
                Contains(Pair(HasSubstr("dropped"), AllOf(HasSubstr("forgetful: gives"),
                                                          HasSubstr("short: an output is not finite")))));
  }
}

TEST(Emulated, AnAttentionPlanThatFailsOnlyOnUnusedSamplesIsDropped) {
  Offers offers;
  offers.attention = [](const AttentionProblem& problem) {
    return Candidates{candidate("brittle", [problem](const Arguments& arguments, Stream& stream) {
      attend_in_tiles(problem, arguments, stream);
      emulator::launch(static_cast<cudaStream_t>(stream.native()), {}, [=] {
        if (RaggedIndex::in(arguments.operands.scratch, problem.samples).lengths[problem.samples - 1] == 0)
          static_cast<std::uint16_t*>(arguments.operands.output)[617] = 0xFFFF;
      });
    })};
  };
  const auto backend = open_emulated(offers);
  expect_conforms(*backend, case_named("attention, head size 16"));
  EXPECT_THAT(backend->tuning(), Contains(Pair(HasSubstr("dropped"), HasSubstr("brittle: an output"))));
}

TEST(Emulated, CudnnGetsNoEmptySequencesBeforeItPromisesToHandleThem) {
  for (const auto& [version, is_asked] : {std::pair(Version{9, 24, 9}, false), {Version{9, 25, 0}, true}}) {
    bool asked = false;
    Offers offers{.version = version};
    offers.attention = [&](const AttentionProblem& problem) {
      asked = true;
      return Candidates{candidate("right", reference_plan(problem))};
    };
    const auto backend = open_emulated(offers);
    expect_conforms(*backend, case_named("attention, head size 16"));
    EXPECT_EQ(asked, is_asked);
    EXPECT_THAT(backend->tuning(),
                ElementsAre(Pair(HasSubstr("attention"), is_asked ? "right" : "own tiles")));
  }
}

TEST(Emulated, PlansBesideNcclAreAskedForTheOtherMultiprocessorsAndKeptApart) {
  std::set<int> asked_for;
  Offers offers;
  offers.conv = [&](const ConvProblem& problem) {
    asked_for.insert(problem.processors);
    return Candidates{solving("right", problem)};
  };
  const auto backend = open_emulated(offers, 132);
  for (const int left : {4, 32, 0}) {
    backend->leave_processors(left);
    expect_conforms(*backend, case_named("conv 3x3 + residual"));
  }
  EXPECT_THAT(asked_for, ElementsAre(0, 100, 128));
  EXPECT_THAT(backend->tuning(), ElementsAre(Pair(Not(HasSubstr("multiprocessors")), "right"),
                                             Pair(HasSubstr("on 100 multiprocessors"), "right"),
                                             Pair(HasSubstr("on 128 multiprocessors"), "right")));
}

TEST(Emulated, OnBlackwellUnfusedPlansCompeteInLargeBuckets) {
  for (const auto& [capability, samples, competes] :
       {std::tuple(100, 32, true), {100, 40, false}, {100, 16, false}, {90, 32, false}}) {
    bool asked_for_bare = false;
    Offers offers{.compute_capability = capability};
    offers.conv = [&](const ConvProblem& problem) {
      asked_for_bare |= !problem.bias;
      return Candidates{solving("right", problem)};
    };
    OpCase conv = image_case("conv", Conv{3, 8, 8, 3, 1, 1, patterned(8 * 9 * 8), patterned(8)}, 0, 9 * 8);
    conv.shape = {samples, samples, 1};
    conv.starts.resize(samples + 1);
    std::iota(conv.starts.begin(), conv.starts.end(), 0);
    conv.input = pattern(samples * 9 * 8);
    expect_conforms(*open_emulated(offers), conv);
    EXPECT_EQ(asked_for_bare, competes) << capability << " " << samples;
  }
}

TEST(Emulated, AFaultyCublasOnBlackwellDrawsAWarning) {
  EXPECT_THAT(open_emulated({.version = {13, 1, 0}, .compute_capability = 103})->warnings(),
              ElementsAre(HasSubstr("cuBLASLt 13.1.0 has a known fault")));
  EXPECT_THAT(open_emulated({.version = {13, 1, 1}, .compute_capability = 100})->warnings(), IsEmpty());
  EXPECT_THAT(open_emulated({.version = {13, 1, 0}, .compute_capability = 90})->warnings(), IsEmpty());
}

class Switches : public testing::Test {
 protected:
  void TearDown() override { unsetenv("HPINFER_DISABLE"); }

  /// The plan that a case gets with `features` switched off.
  static std::string plan_without(const char* features, const OpCase& op_case, DataType precision) {
    setenv("HPINFER_DISABLE", features, 1);
    const auto backend = open_emulated();
    expect_conforms(*backend, op_case, precision);
    return backend->tuning().begin()->second;
  }
};

TEST_F(Switches, EachFamilyOfPlansCanBeTurnedOff) {
  const OpCase conv = case_named("conv 3x3 + residual");
  EXPECT_EQ(plan_without("", conv, DataType::fp16), "right");
  EXPECT_EQ(plan_without("cudnn-conv", conv, DataType::fp16), "own direct");
  const OpCase linear = image_case("linear", Linear{64, 16, patterned(64 * 16)}, 64, 16);
  EXPECT_THAT(plan_without("cublaslt", linear, DataType::fp16), HasSubstr("own few rows"));
  EXPECT_EQ(plan_without("few-rows", linear, DataType::fp16), "right");
  const OpCase attention = text_case("attention", Attention{1, 64, 0.125F}, 3 * 64, 64);
  EXPECT_THAT(plan_without("", attention, DataType::fp16), HasSubstr("own flash"));
  EXPECT_EQ(plan_without("flash", attention, DataType::fp16), "own tiles");
  const auto cases = conformance::op_cases(DataType::int8);
  const OpCase narrow =
      *std::ranges::find_if(cases, [](const OpCase& each) { return std::holds_alternative<Conv>(each.op); });
  EXPECT_THAT(plan_without("warp-tiles, few-rows", narrow, DataType::int8), HasSubstr("own warpgroup tiles"));
  EXPECT_THAT(plan_without("warpgroup-tiles,few-rows", narrow, DataType::int8), HasSubstr("own tiles"));
}

TEST_F(Switches, EarlyStartsCanBeTurnedOff) {
  const OpCase attention = text_case("attention", Attention{1, 64, 0.125F}, 3 * 64, 64);
  emulator::early_launches = 0;
  plan_without("early-starts", attention, DataType::fp16);
  EXPECT_EQ(emulator::early_launches, 0);
  plan_without("", attention, DataType::fp16);
  EXPECT_GT(emulator::early_launches, 0);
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

TEST(Emulated, AProductOfFewRowsIsTimedOnTheWeightsOfOtherLayersToo) {
  std::set<const void*> read;
  Offers offers;
  offers.conv = [&](const ConvProblem& problem) {
    return Candidates{candidate(
        "watched", [&, right = solving("", problem).build()](const Arguments& arguments, Stream& stream) {
          read.insert(arguments.weight);
          right(arguments, stream);
        })};
  };
  const auto backend = open_emulated(offers);
  const Linear op{8, 16, patterned(8 * 16)};
  const auto kept = backend->load(op, DataType::fp16);
  const auto of_another_size = backend->load(Linear{8, 8, patterned(8 * 8)}, DataType::fp16);
  expect_conforms(*backend, image_case("linear", op, 8, 16));
  EXPECT_EQ(read.size(), 2);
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

// Which plans the backend asks for, drops and chooses.
#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "kernels/cuda/attention_kernels.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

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
    return Candidates{ready_plan("brittle", [problem](const Arguments& arguments, Stream& stream) {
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
      return Candidates{ready_plan("right", reference_plan(problem))};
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

TEST(Emulated, AProductOfFewRowsIsTimedOnTheWeightsOfOtherLayersToo) {
  std::set<const void*> read;
  Offers offers;
  offers.conv = [&](const ConvProblem& problem) {
    return Candidates{ready_plan(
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

}  // namespace
}  // namespace hpinfer::kernels::cuda

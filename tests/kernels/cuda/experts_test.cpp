// The plans of `Experts`, beyond what the conformance cases reach.
#include <gmock/gmock.h>

#include <cmath>

#include "kernels/conformance/draws.hpp"
#include "kernels/cuda/experts_problem.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"
#include "tests/kernels/cuda/emulator/streams.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

/// `op` gets `held` experts. Row r picks only `expert_of(r)`.
OpCase experts_case(Experts op, int held, int rows, DataType type, const std::function<int(int)>& expert_of) {
  conformance::Draws draws(DataType::bf16);
  for (int slot = 0; slot < held; ++slot)
    op.experts.push_back({draws.weights(2 * op.inner_width * op.width, 1 / std::sqrt(1.0F * op.width)),
                          draws.weights(op.width * op.inner_width, 1 / std::sqrt(1.0F * op.inner_width))});
  OpCase made{.name = "experts",
              .op = op,
              .shape = {1, rows, rows},
              .starts = {0, rows},
              .input = draws.values(rows * op.width, 1),
              .output = conformance::Output::return_rows,
              .outputs_per_row = static_cast<std::size_t>(op.width + receipt_columns)};
  made.picks.resize(rows * op.top_k);
  for (int row = 0; row < rows; ++row) made.picks[row * op.top_k] = {expert_of(row), 0.75F};
  if (is_8_bit(type)) made.narrowed.input = type;
  return made;
}

/// Large enough for cuDNN to be asked.
OpCase small_experts_case(DataType type) {
  return experts_case({32, 16, 1, 0, {}, 3}, 3, 64, type, [](int row) { return row % 3; });
}

bool cudnn_is_asked(int minor_version, const OpCase& given, DataType type) {
  bool asked = false;
  Offers offers{.version = {9, minor_version, 0}};
  offers.grouped = [&](const GroupedProblem&) {
    asked = true;
    return Candidates{};
  };
  expect_conforms(*open_emulated(offers), given, type);
  return asked;
}

/// Has both products follow `plan`, without tuning.
void expect_plan_conforms(const std::string& plan, const OpCase& given, DataType type) {
  SCOPED_TRACE(plan + " in " + name_of(type));
  const auto backend = open_emulated();
  const Formats formats = given.formats(is_8_bit(type) ? DataType::fp16 : type);
  const ExpertsProblem problem = problem_of(std::get<Experts>(given.op), formats, given.shape);
  for (const Projection projection : {Projection::gate_up, Projection::down})
    backend->tuning()[GroupedProblem{problem, projection}.key()] = plan;
  expect_conforms(*backend, given, type);
  EXPECT_THAT(backend->tuning(), testing::ElementsAre(Pair(testing::_, plan), Pair(testing::_, plan)));
}

// Gate_up goes round the ring of stages, and both products end in a part of a slab and of a tile.
TEST(EmulatedExperts, TilesTakeDeepAndWideProducts) {
  const OpCase given = experts_case({272, 144, 1, 0, {}, 2}, 2, 76, DataType::fp16,
                                    [](int row) { return row % 16 == 3 ? 0 : 1; });
  for (const char* plan : {"own warpgroup tiles 128x256", "own warpgroup tiles 128x128", "own tiles 128x128"})
    expect_plan_conforms(plan, given, DataType::fp16);
}

// The grids are made for an eighth of these picks, and four blocks sort them.
TEST(EmulatedExperts, ARankThatGetsEveryPickDropsNone) {
  const OpCase given = experts_case({16, 16, 1, 8, {}, 64, 8, 1}, 8, 1024, DataType::fp8,
                                    [](int row) { return 8 + row % 7 % 5; });
  for (const char* plan : {"own few rows, warps 1", "own tiles 64x64", "own plain"})
    expect_plan_conforms(plan, given, DataType::fp8);
}

// In fp8 its bare sums lie far beyond the range of fp16.
TEST(EmulatedExperts, OurPassesCompleteTheLibrarysProducts) {
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp8})
    expect_plan_conforms("right", small_experts_case(type), type);
}

TEST(EmulatedExperts, ThePlainKernelTakesEveryType) {
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::int8})
    expect_plan_conforms("own plain",
                         experts_case({528, 16, 1, 0, {}, 2}, 2, 11, type, [](int row) { return row / 9; }),
                         type);
}

TEST(EmulatedExperts, APlanThatComputesOnlyTheFirstExpertIsDropped) {
  Offers offers;
  offers.grouped = [](const GroupedProblem& problem) {
    return Candidates{ready_plan("lazy", [problem](const Arguments& arguments, Stream& stream) {
      reference_plan(problem)(arguments, stream);
      emulator::launch(static_cast<cudaStream_t>(stream.native()), {}, [=] {
        const int done = arguments.operands.starts[1];
        std::fill_n(static_cast<std::uint16_t*>(arguments.operands.output) + done * problem.channels(),
                    (problem.most_picks() - done) * problem.channels(), 0);
      });
    })};
  };
  const auto backend = open_emulated(offers);
  // The rows at hand would not show it.
  expect_conforms(*backend, experts_case({32, 16, 1, 0, {}, 3}, 3, 64, DataType::fp8, [](int) { return 0; }));
  for (const char* product : {"gate_up", "down"})
    EXPECT_THAT(backend->tuning(), Contains(Pair(HasSubstr(product), HasSubstr("lazy: gives 0 where"))));
}

TEST(EmulatedExperts, CudnnIsAskedOnlyInVersionsThatAreRightForTheType) {
  using enum DataType;
  for (const auto& [type, minor, is_asked] : {std::tuple(fp16, 17, false),
                                              {fp16, 18, true},
                                              {fp8, 20, false},
                                              {fp8, 21, true},
                                              {int8, 25, false},
                                              {fp32, 25, false}}) {
    EXPECT_EQ(cudnn_is_asked(minor, small_experts_case(type), type), is_asked)
        << name_of(type) << " in 9." << minor;
  }
}

TEST(EmulatedExperts, OnFourRanksCudnnIsAskedOnlyIfItSkipsUnusedPositions) {
  const OpCase given =
      experts_case({16, 16, 1, 2, {}, 8, 4, 1}, 2, 256, DataType::fp16, [](int row) { return row % 8; });
  EXPECT_FALSE(cudnn_is_asked(27, given, DataType::fp16));
  EXPECT_TRUE(cudnn_is_asked(28, given, DataType::fp16));
}

TEST(EmulatedExperts, TheLayersOfAllRanksShareTheirPlans) {
  int listings = 0;
  Offers offers;
  offers.grouped = [&](const GroupedProblem&) {
    ++listings;
    return Candidates{};
  };
  const auto backend = open_emulated(offers);
  for (const int rank : {0, 1})
    expect_conforms(*backend, experts_case({32, 16, 2, rank, {}, 2, 2, rank}, 1, 32, DataType::fp16,
                                           [](int row) { return row % 2; }));
  EXPECT_EQ(listings, 2);
}

TEST(EmulatedExperts, ScratchStaysWithinThePreflightsEstimate) {
  using enum DataType;
  // Qwen3-235B on one rank and on 64, and Mixtral.
  for (const ExpertsProblem& p : {ExpertsProblem{fp16, fp16, 8192, 4096, 1536, 8, 128, 128},
                                  ExpertsProblem{fp8, fp16, 131'072, 4096, 1536, 8, 2, 128},
                                  ExpertsProblem{fp8, fp16, 2048, 4096, 14'336, 2, 8, 8}}) {
    const ExpertsScratch scratch(p, nullptr);
    const double estimate = 2.0 * p.most_picks() * (2 * p.width + 3 * p.inner_width);
    EXPECT_LE(scratch.bytes, scratch.bytes_with_library);
    EXPECT_LE(scratch.bytes_with_library, workspace_bytes + 1.002 * estimate);
  }
}

TEST(EmulatedExperts, WhatTheKernelsCannotHoldIsRefused) {
  const auto backend = open_emulated();
  const auto expect_refused = [&](const Op& op) {
    EXPECT_THROW((void)backend->load(op, DataType::fp16), std::invalid_argument);
  };
  expect_refused(Route{16, most_experts + 1, 1});
  expect_refused(Route{16, 64, most_top_k + 1});
  expect_refused(Route{16, 2, 3});
  expect_refused(Route{.width = 16, .experts = 3, .top_k = 1, .draw_costs = {1, 1}});
  expect_refused(Experts{16, 24, 1, 0, {Expert{}}, 1});
  EXPECT_THROW(problem_of(Experts{16'384, 16, 1, 0, {Expert{}}, 1}, DataType::fp16, {1, 1'000'000, 1}),
               std::invalid_argument);
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

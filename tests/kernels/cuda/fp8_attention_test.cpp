// Attention and the KV cache in fp8, on the emulator and against the reference.
#include <gmock/gmock.h>

#include <cstdlib>
#include <numbers>

#include "kernels/conformance/draws.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Keys that are neither normed nor turned round alike on both backends, so the case needs no leeway.
OpCase with_plain_keys(OpCase made) {
  auto& op = std::get<PagedAttention>(made.op);
  op.rotary = {};
  op.head_norm = {};
  made.leeway = 0;
  return made;
}

class Fp8Caches : public testing::TestWithParam<DataType> {};
INSTANTIATE_TEST_SUITE_P(Emulated, Fp8Caches,
                         testing::Values(DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp8));

TEST_P(Fp8Caches, AgreeWithTheReference) {
  const auto backend = open_emulated();
  for (const OpCase& op_case : conformance::fp8_cache_cases(GetParam()))
    expect_conforms(*backend, is_8_bit(GetParam()) ? op_case : with_plain_keys(op_case), GetParam());
}

/// A prompt that ends inside the flash kernel's third stage, a chunk behind it, and a token behind that.
TEST(Emulated, AnFp8CacheHoldsALongContextOfWideHeads) {
  constexpr int pages = 13;
  const PagedAttention op{.heads = 2,
                          .kv_heads = 2,
                          .head_size = 128,
                          .scale = 0.2F,
                          .pages_per_sample = pages,
                          .cache_pages = pages};
  conformance::Draws draws(DataType::fp16);
  const auto step = [&](int past, int rows) {
    return OpCase{.name = "long context",
                  .op = op,
                  .shape = {1, rows, rows},
                  .starts = {0, rows},
                  .input = draws.values(rows * 6 * 128, 1),
                  .outputs_per_row = 2 * 128,
                  .past = {past},
                  .pages = {7, 2, 12, 0, 9, 4, 11, 1, 6, 3, 10, 5, 8}};
  };
  OpCase made = step(0, 137);
  made.later = {step(137, 58), step(195, 1)};
  made.cache = draws.values(pages * op.page_elements(), 100);
  // Some keys and values lie beyond these ranges.
  made.narrowed.fp8_cache = {1.5F / 448, 1.25F / 448};
  expect_conforms(*open_emulated(), made);
}

std::string attention_plan(Backend& backend) { return backend.tuning().begin()->second; }

TEST(Emulated, Fp8AttentionIsWidenedForProvenKernelsUnlessItsOwnIsEnabled) {
  for (OpCase op_case : conformance::fp8_attention_cases()) {
    op_case.leeway = 0;
    const auto backend = open_emulated();
    expect_conforms(*backend, op_case);
    expect_none_dropped(*backend);
    const bool has_flash = std::get<Attention>(op_case.op).head_size == 64;
    EXPECT_THAT(attention_plan(*backend),
                testing::StartsWith(has_flash ? "widened for own flash" : "widened for own tiles"));
  }
}

TEST(Emulated, ALibrarysFp8AttentionGetsItsScalesOnTheDeviceAndIsDroppedIfItMisreadsThem) {
  Offers offers;
  offers.attention = [](const AttentionProblem& problem) {
    AttentionProblem blunt = problem;
    blunt.scale *= 0.75F;
    if (!is_8_bit(problem.type)) return Candidates{};
    return Candidates{ready_plan("blunt", reference_plan(blunt)),
                      ready_plan("right", reference_plan(problem))};
  };
  const auto backend = open_emulated(offers);
  expect_conforms(*backend, conformance::fp8_attention_cases().back());
  EXPECT_THAT(backend->tuning(),
              testing::ElementsAre(testing::Pair(testing::_, "right"),
                                   testing::Pair(testing::_, testing::StartsWith("blunt: is off by"))));
}

struct Fp8FlashKind {
  int compute_capability;
  const char* plan;
};

class Fp8Flash : public testing::TestWithParam<Fp8FlashKind> {
 protected:
  void SetUp() override { setenv("HPINFER_ENABLE", "fp8-flash", 1); }
  void TearDown() override { unsetenv("HPINFER_ENABLE"); }

  static std::unique_ptr<Backend> open() {
    Offers offers;
    offers.compute_capability = GetParam().compute_capability;
    return open_emulated(offers);
  }

  /// With this plan, whichever is the fastest.
  static void expect_plan_conforms(const OpCase& op_case) {
    const auto backend = open();
    const std::string key =
        problem_of(std::get<Attention>(op_case.op), op_case.formats(DataType::fp16), op_case.shape).key() +
        " rows " + std::to_string(op_case.shape.rows);
    const TuningTable pinned{{key, GetParam().plan}};
    backend->tuning() = pinned;
    expect_conforms(*backend, op_case);
    EXPECT_EQ(backend->tuning(), pinned);
  }

  /// Scores are whole numbers in the powers of 2 of the softmax, so fp8 holds the weights exactly.
  static OpCase with_exact_weights(Shape shape, std::vector<std::int32_t> starts, int heads) {
    OpCase made{.name = "exact weights",
                .op = Attention{heads, 64, std::numbers::ln2_v<float>},
                .shape = shape,
                .starts = std::move(starts),
                .input = std::vector<float>(shape.rows * 3 * heads * 64),
                .outputs_per_row = static_cast<std::size_t>(heads * 64)};
    made.narrowed.input = {DataType::fp8, 0x1p-5F};
    made.narrowed.output = {DataType::fp8, 0x1p-7F};
    return made;
  }
};
INSTANTIATE_TEST_SUITE_P(Emulated, Fp8Flash,
                         testing::Values(Fp8FlashKind{89, "own fp8 flash, strips 1"},
                                         Fp8FlashKind{89, "own fp8 flash, strips 2"},
                                         Fp8FlashKind{90, "own fp8 warpgroup flash, strips 1"},
                                         Fp8FlashKind{90, "own fp8 warpgroup flash, strips 2"}));

/// The longest sample takes the ring of stages round more than once.
TEST_P(Fp8Flash, IsExactButForRoundingOnAwkwardLengths) {
  OpCase made = with_exact_weights({6, 420, 273}, {0, 273, 274, 338, 403, 411, 411}, 2);
  conformance::Draws draws(DataType::bf16);
  for (std::size_t i = 0; i < made.input.size(); ++i) {
    const bool is_value = i / 128 % 3 == 2;
    const int sign = draws.below(2) * 2 - 1;
    if (is_value)
      made.input[i] = draws.values(1, 1).front();
    else
      made.input[i] = static_cast<float>(draws.below(4) == 0 ? sign : 0);
  }
  expect_plan_conforms(made);
}

/// The first key takes 2 to the power of 12 times the weight of each other one, and its value is 0.
TEST_P(Fp8Flash, KeepsWeightsFarBelowTheSmallestOfFp8) {
  OpCase made = with_exact_weights({1, 70, 70}, {0, 70}, 1);
  for (int row = 0; row < 70; ++row) {
    made.input[row * 192] = 3;
    made.input[row * 192 + 64] = row == 0 ? 4 : 0;
    std::fill_n(&made.input[row * 192 + 128], 64, row == 0 ? 0 : 8);
  }
  expect_plan_conforms(made);
}

class Fp8FlashInTheTuner : public Fp8Flash {};
INSTANTIATE_TEST_SUITE_P(Emulated, Fp8FlashInTheTuner,
                         testing::Values(Fp8FlashKind{90, "own fp8 warpgroup flash, strips 2"}));

TEST_P(Fp8FlashInTheTuner, PassesTheChecksOfTheTunerAndOfHpinferCheck) {
  const std::vector<OpCase> cases = conformance::fp8_attention_cases();
  const auto backend = open();
  expect_conforms(*backend, cases.front());
  expect_none_dropped(*backend);
  for (const OpCase& op_case : {cases.at(0), cases.at(1)}) expect_plan_conforms(op_case);
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

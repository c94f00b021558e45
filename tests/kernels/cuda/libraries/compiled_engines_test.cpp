// cuDNN has engines for our graphs in 8 bits and with a gate. Building one would compile a kernel and then
// fail to load it.
#include <gmock/gmock.h>

#include "kernels/cuda/library_plans.hpp"
#include "tests/kernels/cuda/libraries/described_gpus.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// A GPU, and engines that compete on it.
struct CompiledCase {
  Gpu gpu;
  Engines engines;
};

class CompiledEngines : public testing::TestWithParam<CompiledCase> {
 protected:
  void SetUp() override {
    if (cudnn->version() < Version{9, 19, 0})
      GTEST_SKIP() << "earlier versions of cuDNN may lack some of them";
  }

  static std::vector<DataType> eight_bit_types() {
    if (GetParam().gpu.compute_capability < 89) return {DataType::int8};
    return {DataType::int8, DataType::fp8};
  }

  std::unique_ptr<Cudnn> cudnn = GetParam().gpu.open();
};

INSTANTIATE_TEST_SUITE_P(Cudnn, CompiledEngines,
                         testing::Values(CompiledCase{a100, Engines::compiled_for_any_size},
                                         CompiledCase{l40s, Engines::compiled_for_any_size},
                                         CompiledCase{h100, Engines::compiled_at_run_time},
                                         CompiledCase{b200, Engines::compiled_at_run_time},
                                         CompiledCase{b200, Engines::compiled_for_any_size},
                                         CompiledCase{rtx_pro_6000, Engines::compiled_at_run_time},
                                         CompiledCase{rtx_pro_6000, Engines::compiled_for_any_size}),
                         [](const auto& each) {
                           return fmt::format("sm_{}_{}", each.param.gpu.compute_capability,
                                              each.param.engines == Engines::compiled_at_run_time
                                                  ? "each_size"
                                                  : "any_size");
                         });

TEST_P(CompiledEngines, TakeEveryProductOfResNetAndBertIn8Bits) {
  setenv("HPINFER_ENABLE", "library-passes", 1);
  for (const DataType type : eight_bit_types()) {
    // These are listed once for all GPUs.
    static std::map<DataType, std::vector<ConvProblem>> problems;
    if (!problems.contains(type)) {
      problems[type] = products_of("resnet50", type, {256, 256, 1});
      std::ranges::copy(products_of("bert-large", type, {8, 1024, 384}), std::back_inserter(problems[type]));
    }
    ASSERT_GT(problems[type].size(), 25);
    for (const ConvProblem& problem : problems[type]) {
      ASSERT_TRUE(is_8_bit(problem.type)) << problem.key();
      EXPECT_NO_THROW(EXPECT_FALSE(cudnn_products(problem, GetParam().engines, *cudnn).empty())
                      << problem.key())
          << problem.key();
    }
  }
}

TEST_P(CompiledEngines, TakeTheGatedProductOfLlama) {
  std::vector<DataType> types = eight_bit_types();
  types.insert(types.end(), {DataType::fp16, DataType::bf16});
  for (const DataType type : types) {
    const DataType wide = is_8_bit(type) ? DataType::fp16 : type;
    const GatedProblem problem{{.type = type,
                                .output_type = wide,
                                .samples = 2048,
                                .in_channels = 4096,
                                .out_channels = 2 * 14'336,
                                .bias = false},
                               type};
    const auto plans = [&](UpValues up_values) {
      return cudnn->gated_product(problem, up_values, GetParam().engines);
    };
    EXPECT_FALSE(plans(UpValues::in_wide_output).empty()) << problem.key();
    // cuDNN 9.19 lacks these.
    if (GetParam().gpu.compute_capability == 120 && GetParam().engines == Engines::compiled_for_any_size)
      continue;
    EXPECT_FALSE(plans(UpValues::computed).empty()) << problem.key();
  }
}

TEST(Cudnn, HasBertsAttentionInFp8OnHopperAndTheLargeBlackwells) {
  if (h100.open()->version() < Version{9, 19, 0}) GTEST_SKIP() << "earlier versions of cuDNN may lack it";
  for (const int samples : {1, 8, 512}) {
    const AttentionProblem problem{DataType::fp8, samples, 384, 16, 64, 0.125F};
    for (const Gpu& gpu : {h100, b200}) EXPECT_FALSE(gpu.open()->attention(problem).empty()) << gpu.name;
    for (const Gpu& gpu : {l40s, rtx_pro_6000})
      EXPECT_THROW((void)gpu.open()->attention(problem), Unfit) << gpu.name;
  }
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

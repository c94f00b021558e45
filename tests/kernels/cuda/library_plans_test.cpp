// The libraries' plans in 8 bits and with a gate: where they compete, and that our work around them is right.
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "kernels/cuda/conv_plans.hpp"
#include "kernels/cuda/sample_runs.hpp"
#include "kernels/host/precision.hpp"
#include "tests/kernels/cuda/emulated_backend.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

TEST(SampleRuns, CoverEverySampleAndStayInside) {
  EXPECT_THAT(equal_runs(11, 4), ElementsAre(SampleRun{0, 4}, SampleRun{4, 4}, SampleRun{7, 4}));
  EXPECT_THAT(equal_runs(11, 10), ElementsAre(SampleRun{0, 6}, SampleRun{5, 6}));
  EXPECT_THAT(equal_runs(11, 11), ElementsAre(SampleRun{0, 11}));
  EXPECT_THAT(equal_runs(11, 0), IsEmpty());
  EXPECT_THAT(runs_in_powers_of_two(51, 8, 51),
              ElementsAre(SampleRun{0, 32}, SampleRun{32, 16}, SampleRun{43, 8}));
  EXPECT_THAT(runs_in_powers_of_two(40, 8, 20),
              ElementsAre(SampleRun{0, 16}, SampleRun{16, 16}, SampleRun{32, 8}));
  EXPECT_THAT(runs_in_powers_of_two(7, 8, 100), IsEmpty());
  EXPECT_THAT(runs_in_powers_of_two(64, 8, 7), IsEmpty());
}

const char* plan_name(Engines engines) {
  return engines == Engines::compiled_for_any_size ? "any size" : "each size";
}

/// Both libraries have a plan for whatever they are asked.
Offers full_offers(int compute_capability) {
  Offers offers{.compute_capability = compute_capability};
  offers.conv = [](const ConvProblem& problem) { return Candidates{solving("cublaslt", problem)}; };
  offers.compiled = [](const ConvProblem& problem, Engines engines) {
    return Candidates{solving(plan_name(engines), problem)};
  };
  offers.integer = [](const IntegerProduct& problem) {
    return Candidates{ready_plan("integers", reference_plan(problem))};
  };
  offers.gated = [](const GatedProblem& problem, UpValues up_values, Engines engines) {
    return Candidates{ready_plan(plan_name(engines), reference_plan(problem, up_values))};
  };
  return offers;
}

std::vector<std::string> library_plans_in(const Tier& tier) {
  std::vector<std::string> names;
  for (const Candidate& each : tier())
    if (!each.name.starts_with("own ")) names.push_back(each.name);
  return names;
}

ConvProblem linear_problem(DataType type, int rows) {
  return {.type = type, .samples = rows, .in_channels = 1024, .out_channels = 1024, .bias = false};
}

ConvProblem image_problem(DataType type, int samples, int kernel) {
  return {.type = type,
          .output_type = type,
          .residual_type = type,
          .samples = samples,
          .in_size = 56,
          .out_size = 56,
          .in_channels = 64,
          .out_channels = 64,
          .kernel = kernel,
          .padding = kernel / 2,
          .residual = true};
}

class LibraryPlans : public testing::Test {
 protected:
  void SetUp() override { setenv("HPINFER_ENABLE", "library-passes", 1); }
  void TearDown() override {
    unsetenv("HPINFER_ENABLE");
    unsetenv("HPINFER_DISABLE");
  }
};

TEST_F(LibraryPlans, ThoseThatNeedAPassOfOursCompeteOnlyOnRequest) {
  unsetenv("HPINFER_ENABLE");
  Context context = emulated_context(full_offers(89));
  const auto plans = [&](const ConvProblem& problem) {
    return library_plans_in(conv_tiers(problem, context).front());
  };
  EXPECT_THAT(plans(linear_problem(DataType::int8, 512)), ElementsAre("any size"));
  EXPECT_THAT(plans(image_problem(DataType::uint8, 40, 1)), ElementsAre("any size"));
  EXPECT_THAT(plans(image_problem(DataType::uint8, 40, 3)), IsEmpty());
}

TEST_F(LibraryPlans, CompeteIn8BitsAccordingToTheGpu) {
  using enum DataType;
  struct Expectation {
    int capability;
    ConvProblem problem;
    std::vector<std::string> plans;
  };
  for (const auto& [capability, problem, plans] : std::vector<Expectation>{
           {75, linear_problem(int8, 512), {"integers + own finish"}},
           {80, linear_problem(int8, 512), {"integers + own finish", "any size"}},
           {89, linear_problem(fp8, 16), {"cublaslt"}},
           {89, image_problem(fp8, 1, 3), {"any size"}},
           {89, image_problem(uint8, 40, 1), {"any size"}},
           {90, linear_problem(fp8, 512), {"cublaslt"}},
           {90, linear_problem(int8, 512), {"integers + own finish"}},
           {90, image_problem(fp8, 64, 1), {}},
           {90, image_problem(uint8, 64, 3), {}},
           {100, linear_problem(fp8, 128), {"cublaslt", "any size"}},
           {100, linear_problem(int8, 8192), {"integers + own finish on 4096", "each size", "any size"}},
           {100, image_problem(fp8, 4, 3), {"any size"}},
           {100, image_problem(fp8, 40, 1), {"each size on 32, each size on 8", "any size"}},
           {120,
            image_problem(uint8, 256, 3),
            {"each size + own copy on 128", "any size + own copy on 128"}}}) {
    Context context = emulated_context(full_offers(capability));
    EXPECT_EQ(library_plans_in(conv_tiers(problem, context).front()), plans)
        << capability << ": " << problem.key();
  }
}

TEST_F(LibraryPlans, AllBucketsTogetherNeedFewSizesCompiled) {
  std::set<int> sizes;
  Offers offers{.compute_capability = 100};
  offers.compiled = [&](const ConvProblem& problem, Engines engines) {
    if (engines == Engines::compiled_at_run_time) sizes.insert(problem.samples);
    return Candidates{};
  };
  Context context = emulated_context(offers);
  for (int samples = 1; samples < 256; ++samples)
    conv_tiers(image_problem(DataType::fp8, samples, 3), context).front()();
  EXPECT_THAT(sizes, ElementsAre(8, 16, 32, 64, 128));
}

/// Only the libraries have plans. The tuner checks each one against our direct kernel, and the winner is
/// compared with the reference.
class LibrariesAlone : public LibraryPlans, public testing::WithParamInterface<DataType> {
 protected:
  void SetUp() override {
    LibraryPlans::SetUp();
    setenv("HPINFER_DISABLE", "warp-tiles,few-rows", 1);
  }

  /// The winner's name.
  static std::string expect_all_right(const Offers& offers, const OpCase& op_case) {
    const auto backend = open_emulated(offers);
    expect_conforms(*backend, op_case, GetParam());
    EXPECT_EQ(backend->tuning().size(), 1) << backend->tuning().rbegin()->second;
    return backend->tuning().begin()->second;
  }

  static OpCase eight_bit_case(const std::string& name) {
    static std::map<DataType, std::vector<OpCase>> cases;
    auto& of_type = cases[GetParam()];
    if (of_type.empty()) of_type = conformance::op_cases(GetParam());
    return of_type.at(std::ranges::find(of_type, name, &OpCase::name) - of_type.begin());
  }
};

INSTANTIATE_TEST_SUITE_P(Emulated, LibrariesAlone, testing::Values(DataType::fp8, DataType::int8));

TEST_P(LibrariesAlone, AgreeWithTheReference) {
  for (const char* name : {"conv 1x1 + residual + relu", "conv 3x3, stride 2 + relu", "linear + gelu",
                           "linear + residual", "linear without bias, 1 row"})
    EXPECT_NE(expect_all_right(full_offers(89), eight_bit_case(name)), "own direct") << name;
}

TEST_P(LibrariesAlone, AgreeWithTheReferenceInRuns) {
  constexpr int samples = 27;
  constexpr int values = 3 * 3 * 16;
  // In int8 the first has unsigned inputs, and the second signed ones.
  for (const auto& [formats_of, kernel] :
       {std::pair("conv 1x1 + residual + relu", 3), {"conv 3x3 + relu", 1}}) {
    const Conv op{3,
                  16,
                  16,
                  kernel,
                  1,
                  kernel / 2,
                  patterned(16 * kernel * kernel * 16),
                  patterned(16),
                  true,
                  Activation::relu};
    OpCase made{.name = "conv in runs",
                .op = op,
                .shape = {samples, samples, 1},
                .starts = std::vector<std::int32_t>(samples + 1),
                .input = pattern(samples * values),
                .residual = pattern(samples * values),
                .outputs_per_row = values};
    std::iota(made.starts.begin(), made.starts.end(), 0);
    made.narrowed = eight_bit_case(formats_of).narrowed;
    made.narrowed.residual = {GetParam(), 1.0F / 64};
    made.narrowed.output = {GetParam(), 0.125F};
    Offers offers = full_offers(100);
    offers.compiled = [](const ConvProblem& problem, Engines engines) {
      return engines == Engines::compiled_at_run_time ? Candidates{solving("right", problem)} : Candidates{};
    };
    EXPECT_THAT(expect_all_right(offers, made),
                testing::AnyOf(HasSubstr(" on 16, "), "integers + own finish"));
  }
}

TEST_F(LibraryPlans, CompeteForAGateAccordingToTheGpu) {
  using enum DataType;
  const auto plans = [](int capability, DataType type, int rows) {
    Context context = emulated_context(full_offers(capability));
    return library_plans_in(library_gated_plans({linear_problem(type, rows), type}, context));
  };
  EXPECT_THAT(plans(75, fp16, 512), IsEmpty());
  EXPECT_THAT(plans(80, bf16, 16), IsEmpty());
  EXPECT_THAT(plans(89, fp8, 24), ElementsAre("any size"));
  EXPECT_THAT(plans(90, fp16, 128), IsEmpty());
  EXPECT_THAT(plans(90, fp32, 512), IsEmpty());
  EXPECT_THAT(plans(90, fp8, 768), ElementsAre("each size on 512, each size on 256"));
  EXPECT_THAT(plans(100, int8, 512), UnorderedElementsAre("each size", "any size"));
}

/// A gated product of small whole numbers, with scales that differ by channel.
class GatedOperands {
 public:
  static constexpr int rows = 300;
  static constexpr int depth = 32;
  static constexpr int width = 16;

  GatedOperands(DataType type, Device& device) : type_(type), device_(device) {
    for (int i = 0; i < rows * depth; ++i) input_.push_back(static_cast<float>(i * i % 251 % 5 - 2));
    for (int i = 0; i < 2 * width * depth; ++i) weights_.push_back(static_cast<float>(i * i % 241 % 3 - 1));
    for (int i = 0; i < 2 * width; ++i)
      scales_.push_back(is_8_bit(type) ? static_cast<float>(1 + i % 3) / 4 : 1);
  }

  [[nodiscard]] GatedProblem problem() const {
    return {{.type = type_, .samples = rows, .in_channels = depth, .out_channels = 2 * width, .bias = false},
            type_};
  }

  /// How many outputs differ from the formula.
  int wrong_outputs(const KernelPlan& plan) {
    const float factor = is_8_bit(type_) ? 2 : 1;
    const Buffer input = stored(input_, type_);
    const Buffer weights = stored(weights_, type_);
    const Buffer scales = stored(scales_, DataType::fp32);
    const Buffer output = stored(std::vector<float>(rows * width, 99), type_);
    const Buffer wide = device_.allocate(rows * 2 * width * size_of(DataType::fp16));
    const Buffer scratch = device_.allocate(workspace_bytes);
    const auto stream = device_.make_stream(Priority::normal);
    plan({.operands = {.input = input.data(),
                       .output = output.data(),
                       .scratch = scratch.data(),
                       .wide_output = wide.data()},
          .weight = weights.data(),
          .scales = {.sums = is_8_bit(type_) ? scales.as<float>() : nullptr, .output_factor = factor}},
         *stream);
    stream->synchronize();
    const auto values = read_weights(weights_at(output.data(), rows * width, type_));
    int wrong = 0;
    for (int i = 0; i < rows * width; ++i) {
      const float gate = product(i / width, i % width);
      const float expected = factor * gate / (1 + std::exp(-gate)) * product(i / width, width + i % width);
      wrong += error_beyond_rounding(values[i], expected, type_) > 2e-3F * (1 + std::abs(expected));
    }
    return wrong;
  }

 private:
  [[nodiscard]] float product(int row, int channel) const {
    const float* first = &input_[row * depth];
    return scales_[channel] * std::inner_product(first, first + depth, &weights_[channel * depth], 0.0F);
  }

  [[nodiscard]] Buffer stored(const std::vector<float>& values, DataType type) const {
    Buffer buffer = device_.allocate(values.size() * size_of(type));
    narrow(values, type, buffer.data());
    return buffer;
  }

  DataType type_;
  Device& device_;
  std::vector<float> input_;
  std::vector<float> weights_;
  std::vector<float> scales_;
};

TEST_F(LibraryPlans, AGateFollowsItsFormulaAsOneProductAndAsTwo) {
  for (const DataType type : {DataType::fp16, DataType::fp8, DataType::int8}) {
    for (const bool has_dual_product : {true, false}) {
      Offers offers = full_offers(100);
      offers.gated = [=, all = offers.gated](const GatedProblem& problem, UpValues up_values,
                                             Engines engines) {
        if (up_values == UpValues::computed && !has_dual_product) throw Unfit("no engine");
        return all(problem, up_values, engines);
      };
      Context context = emulated_context(offers);
      GatedOperands operands(type, *context.device);
      const Candidates candidates = library_gated_plans(operands.problem(), context)();
      EXPECT_EQ(candidates.size(), 2);
      for (const Candidate& each : candidates) {
        EXPECT_EQ(each.name.find(" after ") == std::string::npos, has_dual_product) << each.name;
        EXPECT_EQ(operands.wrong_outputs(each.build()), 0) << name_of(type) << ": " << each.name;
      }
    }
  }
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

// The CUDA backend on the emulator, and cases for it. cuDNN and cuBLASLt take no part: a test supplies the
// plans that they would offer.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "kernels/conformance/conformance.hpp"
#include "kernels/cuda/context.hpp"
#include "kernels/cuda/runtime.hpp"
#include "tests/kernels/cuda/emulator/reference_plans.hpp"

namespace hpinfer::kernels::cuda {

using conformance::OpCase;

inline Candidate solving(std::string name, const ConvProblem& problem) {
  return ready_plan(std::move(name), reference_plan(problem));
}

struct Offers {
  std::function<Candidates(const ConvProblem&)> conv = [](const ConvProblem& problem) {
    return problem.out_channels % 8 == 0 && !is_8_bit(problem.type) ? Candidates{solving("right", problem)}
                                                                    : Candidates{};
  };
  std::function<Candidates(const AttentionProblem&)> attention = [](const AttentionProblem&) -> Candidates {
    throw Unfit("not supported");
  };
  std::function<Candidates(const GroupedProblem&)> grouped = [](const GroupedProblem& problem) {
    return Candidates{ready_plan("right", reference_plan(problem))};
  };
  Version version{9, 25, 0};
  int compute_capability = 90;
  /// Of cuDNN, in 8 bits.
  std::function<Candidates(const ConvProblem&, Engines)> compiled = [](const ConvProblem&, Engines) {
    return Candidates{};
  };
  std::function<Candidates(const IntegerProduct&)> integer = [](const IntegerProduct&) {
    return Candidates{};
  };
  std::function<Candidates(const GatedProblem&, UpValues, Engines)> gated =
      [](const GatedProblem& problem, UpValues up_values, Engines /*engines*/) {
        return Candidates{ready_plan("right", reference_plan(problem, up_values))};
      };
  std::size_t cache_bytes = 0;
};

class Supplier final : public Cudnn, public Cublas {
 public:
  explicit Supplier(Offers offers) : offers_(std::move(offers)) {}

  Version version() const override { return offers_.version; }
  Candidates conv(const ConvProblem& problem, Engines engines) override {
    if (is_8_bit(problem.type)) return offers_.compiled(problem, engines);
    return problem.is_matrix_product() ? Candidates{} : offers_.conv(problem);
  }
  Candidates product(const ConvProblem& problem) override { return offers_.conv(problem); }
  Candidates integer_product(const IntegerProduct& problem) override { return offers_.integer(problem); }
  Candidates gated_product(const GatedProblem& problem, UpValues up_values, Engines engines) override {
    return offers_.gated(problem, up_values, engines);
  }
  Candidates attention(const AttentionProblem& problem) override { return offers_.attention(problem); }
  Candidates grouped_product(const GroupedProblem& problem) override { return offers_.grouped(problem); }
  KernelPlan double_product(std::int64_t order) override { return reference_double_product(order); }

 private:
  Offers offers_;
};

inline Context emulated_context(const Offers& offers, int multiprocessors = 1) {
  Context context{open_device(0, {.name = "emulated",
                                  .compute_capability = offers.compute_capability,
                                  .processors = multiprocessors,
                                  .cache_bytes = offers.cache_bytes}),
                  std::make_unique<Supplier>(offers), std::make_unique<Supplier>(offers)};
  context.tuner = Tuner({.plans = 100, .final_rounds = 0});
  return context;
}

inline std::unique_ptr<Backend> open_emulated(const Offers& offers = {}, int multiprocessors = 1) {
  return make_backend(emulated_context(offers, multiprocessors));
}

inline void expect_conforms(Backend& backend, const OpCase& op_case, DataType precision = DataType::fp16) {
  const OpCheck check = check_op(backend, op_case, precision);
  EXPECT_TRUE(check.passed()) << check.op << ": " << check.error << " against " << check.limit
                              << check.failure;
}

/// A plan of our own that is wrong would otherwise go unseen, since the tuner takes another.
inline void expect_none_dropped(Backend& backend) {
  for (const auto& [key, why] : backend.tuning())
    EXPECT_FALSE(key.ends_with(" dropped") && why.find("own ") != std::string::npos) << key << ": " << why;
}

inline OpCase case_named(const std::string& name) {
  static const auto cases = conformance::op_cases(DataType::fp16);
  return cases.at(std::ranges::find(cases, name, &OpCase::name) - cases.begin());
}

/// Exact in every precision.
inline std::vector<float> pattern(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * i % 251) / 128 - 1;
  return values;
}

inline Weights patterned(std::int64_t count) {
  return {count, [all = pattern(count)](std::int64_t first, std::span<float> out) {
            std::copy_n(all.begin() + first, out.size(), out.begin());
          }};
}

/// Samples of 5 and 70 rows and an unused one, in 77 rows.
inline OpCase text_case(std::string name, Op op, std::size_t in_width, std::size_t out_width) {
  return {.name = std::move(name),
          .op = std::move(op),
          .shape = {3, 77, 70},
          .starts = {0, 5, 75, 75},
          .input = pattern(77 * in_width),
          .outputs_per_row = out_width};
}

inline OpCase image_case(std::string name, Op op, std::size_t in_width, std::size_t out_width) {
  return {.name = std::move(name),
          .op = std::move(op),
          .shape = {2, 2, 1},
          .starts = {0, 1, 2},
          .input = pattern(2 * in_width),
          .outputs_per_row = out_width};
}

}  // namespace hpinfer::kernels::cuda

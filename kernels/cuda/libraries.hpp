// The plans that cuDNN and cuBLASLt offer, without their headers. Listing throws Unfit where a library
// refuses a problem. Plans must not outlive the library that they came from.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/cuda/experts_problem.hpp"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

/// An engine that is compiled at run time takes about a second to build, a precompiled one a millisecond.
enum class Engines : std::uint8_t { precompiled, compiled_at_run_time };

/// Major, minor and patch.
using Version = std::array<int, 3>;

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  [[nodiscard]] virtual Version version() const = 0;
  [[nodiscard]] virtual Candidates conv(const ConvProblem& problem, Engines engines) = 0;
  /// The plans read the `RaggedIndex`, and write only the rows that are in use.
  [[nodiscard]] virtual Candidates attention(const AttentionProblem& problem) = 0;
  /// The plans' input is [most_picks][depth], sorted by expert. `Operands::starts` has each expert's first
  /// row, from 0 on, and then the end of the last one's. They write bare sums in the `sum_type`.
  [[nodiscard]] virtual Candidates grouped_product(const GroupedProblem& problem) = 0;
  /// Earlier versions cannot be told that end, and their last expert takes all the rows that are left.
  [[nodiscard]] bool skips_unused_positions() const { return version() >= Version{9, 28, 0}; }
};

/// For the current device.
std::unique_ptr<Cudnn> open_cudnn(int compute_capability);
/// For a GPU that is only described, in cuDNN's JSON. Its plans can be listed but not run.
std::unique_ptr<Cudnn> open_cudnn(int compute_capability, const std::string& description);

class Cublas {
 public:
  virtual ~Cublas() = default;
  [[nodiscard]] virtual Version version() const = 0;
  /// The problem `is_matrix_product`.
  [[nodiscard]] virtual Candidates product(const ConvProblem& problem) = 0;
  /// The library's first choice for a `DoubleProduct`, which is the same on identical GPUs.
  [[nodiscard]] virtual KernelPlan double_product(std::int64_t order) = 0;
};

/// Both libraries give their version as one number.
constexpr Version version_from(std::size_t number) {
  const auto whole = static_cast<int>(number);
  return {whole / 10000, whole / 100 % 100, whole % 100};
}

/// For the current device.
std::unique_ptr<Cublas> open_cublas();

}  // namespace hpinfer::kernels::cuda

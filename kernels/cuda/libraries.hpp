// The plans that cuDNN and cuBLASLt offer, without their headers. Listing throws Unfit where a library
// refuses a problem. Plans must not outlive the library that they came from.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "kernels/cuda/experts_problem.hpp"
#include "kernels/cuda/gated_problem.hpp"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

enum class Engines : std::uint8_t {
  precompiled,           ///< a plan takes a millisecond to build
  compiled_at_run_time,  ///< for each shape, in 0.3 to 1.5 s
  /// As long, but only once for all problems that differ in their sizes alone. The engines that use the
  /// fastest instructions of Hopper and Blackwell are mostly not among these.
  compiled_for_any_size
};

/// The workspace of a library's plan that leaves the rest of `workspace_bytes` to a pass of ours.
constexpr std::size_t short_workspace_bytes = std::size_t{4} << 20U;

/// The libraries multiply only signed bytes, which an unsigned one becomes when this is taken from it.
constexpr float unsigned_shift = 128;

/// cuDNN would pad after that shift, with zeros that stand for 128. So its plans for these problems read the
/// result of `copy_as_signed`, and keep to the short workspace.
constexpr bool reads_signed_copy(const ConvProblem& problem) {
  return problem.type == DataType::uint8 && problem.padding > 0;
}

/// Where a gated product takes input * transpose(up) from.
enum class UpValues : std::uint8_t { computed, in_wide_output };

/// The product with the gate's weights alone, or with those of up.
constexpr ConvProblem half_of(const GatedProblem& problem) {
  ConvProblem half = problem.product;
  half.out_channels = problem.width();
  return half;
}

/// [rows][channels] in int32 = [rows][depth] * transpose([channels][depth]), both in int8.
struct IntegerProduct {
  std::int64_t rows = 0;
  int depth = 0;
  int channels = 0;
  int processors = 0;  ///< as in `ConvProblem`
};

/// Major, minor and patch.
using Version = std::array<int, 3>;

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  [[nodiscard]] virtual Version version() const = 0;
  [[nodiscard]] virtual Candidates conv(const ConvProblem& problem, Engines engines) = 0;
  [[nodiscard]] virtual Candidates gated_product(const GatedProblem& problem, UpValues up_values,
                                                 Engines engines) = 0;
  /// The plans read the `RaggedIndex`, and write only the rows that are in use. In fp8 they write fp8.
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
  /// The problem `is_matrix_product`, of floating-point numbers.
  [[nodiscard]] virtual Candidates product(const ConvProblem& problem) = 0;
  /// The plans keep to the short workspace.
  [[nodiscard]] virtual Candidates integer_product(const IntegerProduct& problem) = 0;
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

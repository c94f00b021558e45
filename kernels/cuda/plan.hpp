// A plan is one way to compute an op for one shape. It holds no addresses, so equal ops share it.
#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/device.hpp"
#include "kernels/ops.hpp"

namespace hpinfer::kernels::cuda {

/// What a plan may use at the start of `Operands::scratch`. It is what cuBLASLt wants on Hopper.
constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;

/// What turns elements into values and back, where tensors are in 8 bits.
struct Scales {
  /// On the device, by output channel: the value of a sum of 1. `output_factor` follows them.
  const float* sums = nullptr;
  float shared_sum = 1;  ///< in fp8, where they are all the same
  float residual = 1;
  float output_factor = 1;  ///< from a value to its element
  /// On the device, by output channel, for an input in uint8: what a sum lacks if `unsigned_shift` has been
  /// taken from each element of the input.
  const float* shift_sums = nullptr;
};

struct Arguments {
  Shape shape;
  Operands operands;
  const void* weight = nullptr;
  const void* bias = nullptr;
  Scales scales{};
};

using KernelPlan = std::function<void(const Arguments&, Stream&)>;

/// A plan cannot be built or run, or gives wrong values. The device is unharmed, so another may be tried.
struct Unfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Candidate {
  std::string name;                   ///< the same on identical GPUs with the same libraries
  std::function<KernelPlan()> build;  ///< may compile a kernel; throws Unfit
};

/// A candidate that needs no building.
inline Candidate ready_plan(std::string name, KernelPlan plan) {
  return {std::move(name), [plan = std::move(plan)] { return plan; }};
}

/// The most promising first.
using Candidates = std::vector<Candidate>;

}  // namespace hpinfer::kernels::cuda

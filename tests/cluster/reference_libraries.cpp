// cuDNN, cuBLASLt and the driver's library, for the emulated cluster.
#include <dlfcn.h>

#include "job/provenance.hpp"
#include "tests/kernels/cuda/emulator/reference_plans.hpp"
#include "tests/system/planted.hpp"

namespace hpinfer {

std::string_view job::simulation() { return "emulated GPUs"; }

/// The program itself has the driver's calls.
// NOLINTNEXTLINE(misc-use-internal-linkage)
PLANT(dlopen, "dlopen", void*(const char*, int));
void* planted_dlopen(const char* file, int mode) {
  return real_dlopen(file != nullptr && std::string_view(file) == "libcuda.so.1" ? nullptr : file, mode);
}

namespace kernels::cuda {
namespace {

Candidates only(const char* name, const KernelPlan& plan) {
  return {{name, [plan] { return plan; }}};
}

class ReferenceLibrary final : public Cudnn, public Cublas {
 public:
  /// Newer than any version that the backend avoids.
  Version version() const override { return {99, 0, 0}; }

  Candidates conv(const ConvProblem& problem, Engines /*engines*/) override {
    return is_8_bit(problem.type) ? Candidates{} : only("cudnn stand-in", reference_plan(problem));
  }
  Candidates product(const ConvProblem& problem) override {
    return is_8_bit(problem.type) ? Candidates{} : only("cublaslt stand-in", reference_plan(problem));
  }
  Candidates integer_product(const IntegerProduct& problem) override {
    return only("cublaslt stand-in", reference_plan(problem));
  }
  Candidates gated_product(const GatedProblem& problem, UpValues up_values, Engines /*engines*/) override {
    return only("cudnn stand-in", reference_plan(problem, up_values));
  }
  Candidates attention(const AttentionProblem& problem) override {
    return only("cudnn stand-in", reference_plan(problem));
  }
  Candidates grouped_product(const GroupedProblem& problem) override {
    return only("cudnn stand-in", reference_plan(problem));
  }
  KernelPlan double_product(std::int64_t order) override { return reference_double_product(order); }
};

}  // namespace

std::unique_ptr<Cudnn> open_cudnn(int /*compute_capability*/) { return std::make_unique<ReferenceLibrary>(); }
std::unique_ptr<Cublas> open_cublas() { return std::make_unique<ReferenceLibrary>(); }

}  // namespace kernels::cuda
}  // namespace hpinfer

// Linear layers, 1 x 1 convolutions and the fp64 product through cuBLASLt.
#include <fmt/format.h>

#include <array>

#include "kernels/cuda/libraries.hpp"
#include "kernels/cuda/matmul.hpp"

namespace hpinfer::kernels::cuda {
namespace {

constexpr int most_algorithms = 6;

template <class Error = std::runtime_error>
void check_cublas(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(fmt::format("{}: {}", call, cublasLtGetStatusName(status)));
}

/// cuBLASLt checks the size of each attribute, so callers spell out the type.
template <class T>
void set(const Matmul& matmul, cublasLtMatmulDescAttributes_t attribute, std::type_identity_t<T> value) {
  check_cublas(cublasLtMatmulDescSetAttribute(matmul.operation.get(), attribute,
                                              static_cast<const void*>(&value), sizeof(T)),
               "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
         std::type_identity_t<T> value) {
  check_cublas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(T)),
               "cublasLtMatmulPreferenceSetAttribute");
}

cudaDataType_t cublas_type(DataType type) {
  if (type == DataType::fp32) return CUDA_R_32F;
  if (type == DataType::fp8) return CUDA_R_8F_E4M3;
  return type == DataType::fp16 ? CUDA_R_16F : CUDA_R_16BF;
}

Matmul::Layout dense_columns(cudaDataType_t type, std::int64_t rows, std::int64_t columns) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&layout, type, rows, columns, rows), "cublasLtMatrixLayoutCreate");
  return Matmul::Layout(layout);
}

Matmul::Layout dense_columns(DataType type, std::int64_t rows, std::int64_t columns) {
  return dense_columns(cublas_type(type), rows, columns);
}

cublasLtEpilogue_t epilogue_of(const ConvProblem& problem) {
  if (problem.activation == Activation::relu)
    return problem.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (problem.activation == Activation::gelu)
    return problem.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return problem.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// What an algorithm may count on.
struct Conditions {
  std::size_t workspace = workspace_bytes;
  std::uint32_t input_alignment = 256;
};

auto make_preference(const Conditions& conditions) {
  cublasLtMatmulPreference_t preference = nullptr;
  check_cublas(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(preference);
  set<std::uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, conditions.workspace);
  set<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, conditions.input_alignment);
  // The other ways to split a sum round its parts to the output's type.
  set<std::uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                     CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  return owned;
}

std::string name_of(const cublasLtMatmulAlgo_t& algorithm, int rank) {
  const auto get = [&](cublasLtMatmulAlgoConfigAttributes_t attribute) {
    std::int32_t value = 0;
    std::size_t written = 0;
    check_cublas(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof(value), &written),
                 "cublasLtMatmulAlgoConfigGetAttribute");
    return value;
  };
  return fmt::format("cublaslt #{} algorithm {} tile {} split {}", rank, get(CUBLASLT_ALGO_CONFIG_ID),
                     get(CUBLASLT_ALGO_CONFIG_TILE_ID), get(CUBLASLT_ALGO_CONFIG_SPLITK_NUM));
}

void point_to(const Matmul& matmul, const ConvProblem& problem, const void* bias,
              const float* output_factor) {
  if (problem.bias) set<const void*>(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  if (is_8_bit(problem.output_type))
    set<const void*>(matmul, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, output_factor);
}

struct Product {
  cublasLtHandle_t handle;
  std::shared_ptr<Matmul> matmul;
  cublasLtMatmulAlgo_t algorithm;
  ConvProblem problem;

  void operator()(const Arguments& arguments, Stream& stream) const {
    const Operands& operands = arguments.operands;
    point_to(*matmul, problem, arguments.bias,
             arguments.scales.sums ? arguments.scales.sums + problem.out_channels : nullptr);
    const float alpha = arguments.scales.shared_sum;
    // Without a residual C is not read, but one of another type must not be D.
    const void* unread = is_8_bit(problem.output_type) ? nullptr : operands.output;
    const void* added = matmul->beta == 0 ? unread : operands.residual;
    check_cublas<Unfit>(
        cublasLtMatmul(handle, matmul->operation.get(), &alpha, arguments.weight, matmul->weight.get(),
                       operands.input, matmul->input.get(), &matmul->beta, added, matmul->added.get(),
                       operands.output, matmul->output.get(), &algorithm, operands.scratch, workspace_bytes,
                       static_cast<cudaStream_t>(stream.native())),
        "cublasLtMatmul");
  }
};

/// `Scale` is the descriptor's scale type.
template <class Scale>
cublasStatus_t multiply_bare(cublasLtHandle_t handle, const Matmul& matmul,
                             const cublasLtMatmulAlgo_t& algorithm, const void* weight,
                             const Operands& operands, std::size_t workspace, Stream& stream) {
  const Scale alpha = 1;
  const Scale beta = 0;
  return cublasLtMatmul(handle, matmul.operation.get(), &alpha, weight, matmul.weight.get(), operands.input,
                        matmul.input.get(), &beta, operands.output, matmul.output.get(), operands.output,
                        matmul.output.get(), &algorithm, operands.scratch, workspace,
                        static_cast<cudaStream_t>(stream.native()));
}

struct ProductOfIntegers {
  cublasLtHandle_t handle;
  std::shared_ptr<Matmul> matmul;
  cublasLtMatmulAlgo_t algorithm;

  void operator()(const Arguments& arguments, Stream& stream) const {
    check_cublas<Unfit>(multiply_bare<std::int32_t>(handle, *matmul, algorithm, arguments.weight,
                                                    arguments.operands, short_workspace_bytes, stream),
                        "cublasLtMatmul");
  }
};

struct ProductOfDoubles {
  cublasLtHandle_t handle;
  std::shared_ptr<Matmul> matmul;
  cublasLtMatmulAlgo_t algorithm;
  std::int64_t order;

  void operator()(const Arguments& arguments, Stream& stream) const {
    const double* second = static_cast<const double*>(arguments.operands.input) + order * order;
    check_cublas(multiply_bare<double>(handle, *matmul, algorithm, second, arguments.operands,
                                       workspace_bytes, stream),
                 "cublasLtMatmul");
  }
};

template <class PlanOf>
Candidates candidates_of(const std::vector<cublasLtMatmulAlgo_t>& algorithms, const PlanOf& plan_of) {
  Candidates result;
  for (const cublasLtMatmulAlgo_t& algorithm : algorithms) {
    result.push_back({name_of(algorithm, static_cast<int>(result.size())),
                      [plan = plan_of(algorithm)] { return KernelPlan(plan); }});
  }
  return result;
}

/// The weights are transposed.
auto make_operation(cublasComputeType_t sums, cudaDataType_t scales) {
  cublasLtMatmulDesc_t description = nullptr;
  check_cublas(cublasLtMatmulDescCreate(&description, sums, scales), "cublasLtMatmulDescCreate");
  decltype(Matmul::operation) owned(description);
  const std::int32_t transposed = CUBLAS_OP_T;
  check_cublas(cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                              sizeof transposed),
               "cublasLtMatmulDescSetAttribute");
  return owned;
}

class Library final : public Cublas {
 public:
  Library() {
    cublasLtHandle_t handle = nullptr;
    check_cublas(cublasLtCreate(&handle), "cublasLtCreate");
    handle_.reset(handle);
  }

  Version version() const override { return version_from(cublasLtGetVersion()); }

  Candidates product(const ConvProblem& problem) override {
    const auto matmul = std::make_shared<Matmul>(problem);
    // The heuristics read nothing but the alignment from these addresses.
    alignas(256) static const float aligned_like_a_buffer{};
    point_to(*matmul, problem, &aligned_like_a_buffer, &aligned_like_a_buffer);
    return candidates_of(algorithms_for(*matmul), [&](const cublasLtMatmulAlgo_t& algorithm) {
      return Product{handle_.get(), matmul, algorithm, problem};
    });
  }

  Candidates integer_product(const IntegerProduct& problem) override {
    const auto matmul = std::make_shared<Matmul>(problem);
    // A run of rows may begin at any row.
    const Conditions conditions{.workspace = short_workspace_bytes,
                                .input_alignment = eight_bit_channel_step};
    return candidates_of(algorithms_for(*matmul, conditions), [&](const cublasLtMatmulAlgo_t& algorithm) {
      return ProductOfIntegers{handle_.get(), matmul, algorithm};
    });
  }

  KernelPlan double_product(std::int64_t order) override {
    const auto matmul = std::make_shared<Matmul>(DoubleProduct{order});
    const auto algorithms = algorithms_for(*matmul);
    if (algorithms.empty()) throw Unfit("cuBLASLt offers no fp64 product");
    return ProductOfDoubles{handle_.get(), matmul, algorithms.front(), order};
  }

 private:
  /// The most promising first.
  [[nodiscard]] std::vector<cublasLtMatmulAlgo_t> algorithms_for(const Matmul& matmul,
                                                                 const Conditions& conditions = {}) const {
    std::array<cublasLtMatmulHeuristicResult_t, most_algorithms> found{};
    int count = 0;
    check_cublas<Unfit>(cublasLtMatmulAlgoGetHeuristic(
                            handle_.get(), matmul.operation.get(), matmul.weight.get(), matmul.input.get(),
                            matmul.added.get(), matmul.output.get(), make_preference(conditions).get(),
                            most_algorithms, found.data(), &count),
                        "cublasLtMatmulAlgoGetHeuristic");
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    for (int rank = 0; rank < count; ++rank)
      if (found[rank].state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(found[rank].algo);
    return algorithms;
  }

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace

// Unlike CUBLAS_COMPUTE_32F_FAST_TF32, this compute type keeps fp32 operands whole.
Matmul::Matmul(const ConvProblem& problem)
    : operation(make_operation(CUBLAS_COMPUTE_32F, CUDA_R_32F)),
      weight(dense_columns(problem.type, problem.in_channels, problem.out_channels)),
      input(dense_columns(problem.type, problem.in_channels, problem.out_pixels())),
      added(dense_columns(problem.bias_type(), problem.out_channels, problem.out_pixels())),
      output(dense_columns(problem.output_type, problem.out_channels, problem.out_pixels())),
      beta(problem.residual ? 1 : 0) {
  set<std::uint32_t>(*this, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(problem));
  set<std::int32_t>(*this, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, problem.processors);
  if (problem.type != DataType::fp8) return;
  set<std::int8_t>(*this, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  if (problem.bias)
    set<std::int32_t>(*this, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, cublas_type(problem.bias_type()));
}

Matmul::Matmul(const IntegerProduct& problem)
    : Matmul({CUBLAS_COMPUTE_32I, CUDA_R_8I, CUDA_R_32I}, problem.rows, problem.depth, problem.channels) {
  set<std::int32_t>(*this, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, problem.processors);
}

Matmul::Matmul(const DoubleProduct& op)
    : Matmul({CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F}, op.order, op.order, op.order) {}

Matmul::Matmul(const BareTypes& types, std::int64_t samples, std::int64_t depth, std::int64_t channels)
    : operation(make_operation(types.compute, types.sums)),
      weight(dense_columns(types.factors, depth, channels)),
      input(dense_columns(types.factors, depth, samples)),
      added(dense_columns(types.sums, channels, samples)),
      output(dense_columns(types.sums, channels, samples)),
      beta(0) {}

std::unique_ptr<Cublas> open_cublas() { return std::make_unique<Library>(); }

}  // namespace hpinfer::kernels::cuda

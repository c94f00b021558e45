// What the real cuDNN and cuBLASLt can tell without a GPU. It shows nothing about values or speed on one.
#include "kernels/cuda/libraries.hpp"

#include <cuda_fp8.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "engine/buckets.hpp"
#include "kernels/conformance/cases.hpp"
#include "kernels/cuda/matmul.hpp"
#include "kernels/host/precision.hpp"
#include "models/decoder.hpp"
#include "models/model.hpp"
#include "tests/kernels/cuda/libraries/described_gpus.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Asks cuDNN once about each graph.
class Survey {
 public:
  explicit Survey(const Gpu& gpu) : cudnn_(gpu.open()) {}

  void expect_accepted(const Op& op, DataType type, const Shape& shape) {
    if (const auto* conv = std::get_if<Conv>(&op)) {
      const auto problem = problem_of(*conv, type, shape);
      if (!is_new(problem.key())) return;
      const auto candidates = cudnn_->conv(problem, Engines::precompiled);
      ASSERT_FALSE(candidates.empty()) << problem.key();
      EXPECT_NO_THROW(candidates.front().build()) << problem.key();
    } else if (const auto* image_conv = std::get_if<ImageConv>(&op)) {
      expect_accepted(folded(*image_conv, type), type, shape);
    } else if (const auto* attention = std::get_if<Attention>(&op); attention && type != DataType::fp32) {
      // Building would compile a kernel and then fail to load it.
      const auto problem = problem_of(*attention, type, shape);
      EXPECT_FALSE(is_new(problem.key()) && cudnn_->attention(problem).empty()) << problem.key();
    }
  }

  void expect_accepted(const std::string& model, DataType type, int batch) {
    const models::Graph graph = models::open_model({.model = model})->graph();
    const std::size_t before = seen_.size();
    for (const Shape& bucket : engine::buckets(graph, batch, true))
      for (const auto& node : graph.nodes) expect_accepted(node.op, type, bucket);
    EXPECT_GT(seen_.size(), before) << model << " has no graphs";
  }

 private:
  bool is_new(const std::string& key) { return seen_.insert(key).second; }

  std::unique_ptr<Cudnn> cudnn_;
  std::set<std::string> seen_;
};

class DescribedGpu : public testing::TestWithParam<Gpu> {};
INSTANTIATE_TEST_SUITE_P(Cudnn, DescribedGpu, testing::Values(h100, a100),
                         [](const auto& gpu) { return fmt::format("sm_{}", gpu.param.compute_capability); });

TEST_P(DescribedGpu, AcceptsEveryGraphOfEveryModelAndBucket) {
  Survey survey(GetParam());
  for (const char* model : {"resnet50", "bert-base", "bert-large"})
    for (const DataType type : {DataType::fp16, DataType::bf16}) survey.expect_accepted(model, type, 512);
}

TEST_P(DescribedGpu, HasFp32ConvolutionsWithoutTensorCores) {
  Survey survey(GetParam());
  const models::Graph graph = models::open_model({.model = "resnet50"})->graph();
  for (const int batch : {1, 32, 512})
    for (const auto& node : graph.nodes) survey.expect_accepted(node.op, DataType::fp32, {batch, batch, 1});
}

TEST_P(DescribedGpu, AcceptsTheConformanceCases) {
  Survey survey(GetParam());
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp32})
    for (const auto& op_case : conformance::op_cases(type))
      survey.expect_accepted(op_case.op, type, op_case.shape);
}

TEST_P(DescribedGpu, HasPlansBesideNcclWhetherOrNotItTakesAPartOfTheGpu) {
  const auto cudnn = GetParam().open();
  for (ConvProblem problem : products_of("resnet50", DataType::fp16, {64, 64, 1})) {
    problem.processors = GetParam().multiprocessors - 4;
    EXPECT_FALSE(cudnn->conv(problem, Engines::precompiled).empty()) << problem.key();
  }
  AttentionProblem attention{DataType::fp16, 64, 384, 16, 64, 0.125F};
  attention.processors = GetParam().multiprocessors - 4;
  EXPECT_FALSE(cudnn->attention(attention).empty());
}

TEST(Cudnn, HasGroupedProductsForTheMixturesOfExperts) {
  using enum DataType;
  for (const auto& [gpu, type] : {std::pair(a100, fp16),
                                  {a100, bf16},
                                  {h100, fp16},
                                  {h100, bf16},
                                  {h100, fp8},
                                  {b200, bf16},
                                  {b200, fp8}}) {
    const auto cudnn = gpu.open();
    if (cudnn->version() < Version{9, 18, 0}) GTEST_SKIP() << "cuDNN has no grouped product before 9.18";
    const DataType wide = is_8_bit(type) ? fp16 : type;
    // moe-tiny, Qwen3-30B beside NCCL, Qwen3-235B on 8 ranks, and Mixtral.
    for (const ExpertsProblem& problem : {ExpertsProblem{type, wide, 128, 512, 256, 4, 16, 16},
                                          {type, wide, 2048, 2048, 768, 8, 128, 128, gpu.multiprocessors - 4},
                                          {type, wide, 16'384, 4096, 1536, 8, 16, 128},
                                          {type, wide, 8192, 4096, 14'336, 2, 8, 8}}) {
      for (const Projection projection : {Projection::gate_up, Projection::down}) {
        const GroupedProblem product{problem, projection};
        EXPECT_FALSE(cudnn->grouped_product(product).empty()) << gpu.name << ": " << product.key();
      }
    }
  }
}

TEST(Cublas, IsToldHowManyMultiprocessorsAProductHas) {
  const Matmul matmul(ConvProblem{.samples = 8, .in_channels = 64, .out_channels = 64, .processors = 128});
  std::int32_t target = 0;
  std::size_t written = 0;
  cublasLtMatmulDescGetAttribute(matmul.operation.get(), CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, &target,
                                 sizeof target, &written);
  EXPECT_EQ(target, 128);
}

TEST(Cudnn, RefusesWhatItCannotRun) {
  EXPECT_THROW((void)h100.open()->attention({DataType::fp16, 4, 128, 2, 12, 1}), Unfit);
}

template <class T, class Get, class Descriptor, class Attribute>
T attribute(Get get, const Descriptor& descriptor, Attribute which) {
  T value{};
  std::size_t written = 0;
  EXPECT_EQ(get(descriptor.get(), which, &value, sizeof(value), &written), CUBLAS_STATUS_SUCCESS);
  return value;
}

/// Bytes, read as a layout tells cuBLASLt to.
class ColumnMajor {
 public:
  ColumnMajor(const Matmul::Layout& layout, const std::vector<std::byte>& bytes, bool transposed = false)
      : transposed_(transposed) {
    const auto get = cublasLtMatrixLayoutGetAttribute;
    EXPECT_EQ(attribute<std::int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER), CUBLASLT_ORDER_COL);
    const std::map<int, DataType> types{{CUDA_R_32F, DataType::fp32},
                                        {CUDA_R_16F, DataType::fp16},
                                        {CUDA_R_16BF, DataType::bf16},
                                        {CUDA_R_8F_E4M3, DataType::fp8}};
    type = types.at(attribute<std::int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE));
    rows = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    leading_ = attribute<std::int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    if (transposed) std::swap(rows, columns);
    values.resize(bytes.size() / size_of(type));
    widen(bytes.data(), type, values);
  }

  float& at(std::int64_t row, std::int64_t column) {
    return values.at(transposed_ ? row * leading_ + column : column * leading_ + row);
  }

  DataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::vector<float> values;

 private:
  bool transposed_;
  std::int64_t leading_;
};

std::vector<std::byte> bytes_of(const std::vector<float>& values, DataType type) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  narrow(values, type, bytes.data());
  return bytes;
}

/// Small whole numbers, whose sums are exact.
std::vector<float> numbers(std::size_t count, int step) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * step % 7) - 3;
  return values;
}

struct Tensors {
  std::vector<float> input;
  std::vector<float> weight;
  std::vector<float> bias;
  std::vector<float> residual;
};

/// cublasLtMatmul as its manual defines it.
std::vector<float> multiply_as_described(const ConvProblem& problem, const Tensors& tensors) {
  const Matmul matmul(problem);
  const auto setting = [&](cublasLtMatmulDescAttributes_t which) {
    return attribute<std::int32_t>(cublasLtMatmulDescGetAttribute, matmul.operation, which);
  };
  EXPECT_EQ(setting(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), CUBLAS_COMPUTE_32F);
  ColumnMajor a(matmul.weight, bytes_of(tensors.weight, problem.type),
                setting(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  ColumnMajor b(matmul.input, bytes_of(tensors.input, problem.type),
                setting(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  ColumnMajor d(matmul.output, bytes_of(tensors.residual, problem.output_type));
  EXPECT_EQ(std::tie(a.rows, a.columns, b.columns), std::tie(d.rows, b.rows, d.columns));
  const unsigned epilogue = setting(CUBLASLT_MATMUL_DESC_EPILOGUE);
  for (std::int64_t column = 0; column < d.columns; ++column) {
    for (std::int64_t row = 0; row < d.rows; ++row) {
      float sum = matmul.beta * d.at(row, column);
      for (std::int64_t k = 0; k < a.columns; ++k) sum += a.at(row, k) * b.at(k, column);
      if (epilogue & CUBLASLT_EPILOGUE_BIAS) sum += tensors.bias.at(row);
      if (epilogue & CUBLASLT_EPILOGUE_RELU) sum = std::max(sum, 0.0F);
      if (epilogue & CUBLASLT_EPILOGUE_GELU) sum *= std::erfc(-sum / std::numbers::sqrt2_v<float>) / 2;
      d.at(row, column) = sum;
    }
  }
  return d.values;
}

template <class ConvOrLinear>
void expect_layout_agrees(ConvOrLinear op, DataType type, const Shape& shape, bool bias = true) {
  op.bias.count = bias ? problem_of(op, type, shape).out_channels : 0;
  const ConvProblem problem = problem_of(op, type, shape);
  const Tensors tensors{numbers(problem.out_pixels() * problem.in_channels, 2),
                        numbers(problem.out_channels * problem.in_channels, 3),
                        numbers(problem.out_channels, 4), numbers(problem.outputs(), 5)};
  const auto weights_of = [](const std::vector<float>& all) {
    return Weights{std::ssize(all), [&all](std::int64_t first, std::span<float> out) {
                     std::copy_n(all.begin() + first, out.size(), out.begin());
                   }};
  };
  op.weight = weights_of(tensors.weight);
  if (bias) op.bias = weights_of(tensors.bias);
  const auto reference = open_reference(1);
  const auto layer = reference->load(op, DataType::fp32);
  const auto stream = reference->device().make_stream(Priority::normal);
  const Buffer scratch = reference->device().allocate(layer->scratch_bytes(shape));
  std::vector<float> expected(problem.outputs());
  const Operands operands{tensors.input.data(), tensors.residual.data(), expected.data(), nullptr,
                          scratch.data()};
  layer->prepare(shape, operands, *stream)(*stream);
  stream->synchronize();
  EXPECT_THAT(multiply_as_described(problem, tensors),
              testing::Pointwise(testing::FloatNear(1e-3F), expected))
      << problem.key();
}

TEST(Cublas, DescriptorsGiveTheReferenceResultInAColumnMajorProduct) {
  using enum Activation;
  for (const DataType type : {DataType::fp16, DataType::bf16, DataType::fp32}) {
    for (const Linear& op :
         {Linear{24, 40}, Linear{24, 40, {}, {}, false, gelu}, Linear{40, 24, {}, {}, true, relu},
          Linear{24, 2, {}, {}, false, none, true}, Linear{16, 1000, {}, {}, false, none, true}})
      for (const bool bias : {true, false}) expect_layout_agrees(op, type, {2, 11, 8}, bias);
    expect_layout_agrees(Conv{3, 8, 16, 1, 1, 0, {}, {}, true, relu}, type, {5, 5, 1});
  }
}

TEST(Cublas, Fp8HasAWideBiasAndAWideAddedMatrixWhateverTheOutput) {
  Formats formats(DataType::fp16);
  formats.input = formats.output = DataType::fp8;
  const ConvProblem problem =
      problem_of(Linear{32, 16, {}, {16}, false, Activation::relu}, formats, {3, 3, 1});
  const Matmul matmul(problem);
  const auto type = [](const Matmul::Layout& layout) {
    return attribute<std::int32_t>(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
  };
  EXPECT_THAT((std::array{type(matmul.weight), type(matmul.input), type(matmul.added), type(matmul.output)}),
              testing::ElementsAre(CUDA_R_8F_E4M3, CUDA_R_8F_E4M3, CUDA_R_16F, CUDA_R_8F_E4M3));
  EXPECT_EQ(attribute<std::int32_t>(cublasLtMatmulDescGetAttribute, matmul.operation,
                                    CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE),
            CUDA_R_16F);
  const Tensors tensors{numbers(3 * 32, 2), numbers(16 * 32, 3), numbers(16, 4), numbers(3 * 16, 5)};
  EXPECT_EQ(
      multiply_as_described(problem, tensors),
      multiply_as_described(
          problem_of(Linear{32, 16, {}, {16}, false, Activation::relu}, DataType::fp32, {3, 3, 1}), tensors));
}

/// The descriptors of a bare linear layer give the reference's result, as a test above shows.
void expect_like_a_linear_layer(const Matmul& matmul, const ConvProblem& linear,
                                cublasComputeType_t compute_type, cudaDataType_t factor_type,
                                cudaDataType_t sum_type) {
  const Matmul floats(linear.bare());
  const auto setting = [](const Matmul& of, cublasLtMatmulDescAttributes_t which) {
    return attribute<std::int32_t>(cublasLtMatmulDescGetAttribute, of.operation, which);
  };
  EXPECT_EQ(setting(matmul, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), compute_type);
  EXPECT_EQ(setting(matmul, CUBLASLT_MATMUL_DESC_SCALE_TYPE), sum_type);
  for (const auto which : {CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB,
                           CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET})
    EXPECT_EQ(setting(matmul, which), setting(floats, which));
  const auto get = cublasLtMatrixLayoutGetAttribute;
  for (const auto& [matrix, type] : {std::pair(&Matmul::weight, factor_type),
                                     {&Matmul::input, factor_type},
                                     {&Matmul::added, sum_type},
                                     {&Matmul::output, sum_type}}) {
    EXPECT_EQ(attribute<std::int32_t>(get, matmul.*matrix, CUBLASLT_MATRIX_LAYOUT_TYPE), type);
    for (const auto which :
         {CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS, CUBLASLT_MATRIX_LAYOUT_LD})
      EXPECT_EQ(attribute<std::int64_t>(get, matmul.*matrix, which),
                attribute<std::int64_t>(get, floats.*matrix, which));
  }
}

TEST(Cublas, AnIntegerProductHasTheLayoutOfALinearLayerAndSumsInIntegers) {
  const Matmul integers(IntegerProduct{.rows = 5, .depth = 32, .channels = 48, .processors = 128});
  expect_like_a_linear_layer(integers,
                             {.samples = 5, .in_channels = 32, .out_channels = 48, .processors = 128},
                             CUBLAS_COMPUTE_32I, CUDA_R_8I, CUDA_R_32I);
}

TEST(Cublas, TheFp64ProductHasTheLayoutOfALinearLayerInDoubles) {
  expect_like_a_linear_layer(Matmul(DoubleProduct{40}),
                             {.samples = 40, .in_channels = 40, .out_channels = 40}, CUBLAS_COMPUTE_64F,
                             CUDA_R_64F, CUDA_R_64F);
}

TEST(Fp8, TheHostRoundsAsCudasHeaderDoes) {
  for (int step = -70'000; step <= 70'000; ++step) {
    const float value =
        std::copysign(std::exp2(static_cast<float>(std::abs(step)) / 3000 - 13), static_cast<float>(step));
    std::uint8_t ours = 0;
    narrow({&value, 1}, DataType::fp8, &ours);
    ASSERT_EQ(ours, __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3)) << value;
  }
}

/// cuBLASLt's fastest kernels want every column on a multiple of 16 bytes.
void expect_aligned(const ConvProblem& problem) {
  const Matmul matmul(problem);
  const auto column_bytes = [](const Matmul::Layout& layout, DataType type) {
    return size_of(type) *
           attribute<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_LD);
  };
  EXPECT_EQ(column_bytes(matmul.weight, problem.type) % 16, 0) << problem.key();
  EXPECT_EQ(column_bytes(matmul.input, problem.type) % 16, 0) << problem.key();
  EXPECT_EQ(column_bytes(matmul.output, problem.output_type) % 16, 0) << problem.key();
}

TEST(Cublas, EveryProductOfEveryDecodersShardsIsAligned) {
  for (const char* name :
       {"llama-tiny", "gptj-6b", "llama2-7b", "llama2-70b", "llama3.1-8b", "llama3.1-70b"}) {
    const auto model = models::open_model({.model = name});
    for (const int shards : model->decoder()->splits()) {
      const models::Graph graph = model->decoder()->shard_graph({.tensor = {shards - 1, shards}}, 1);
      for (const auto& node : graph.nodes)
        if (const auto* linear = std::get_if<Linear>(&node.op))
          expect_aligned(problem_of(*linear, DataType::fp16, {1, 1, 1}));
    }
  }
}

TEST(Survey, ListsGpusOrSaysWhyThereAreNone) {
  const GpuSurvey survey = visible_gpus();
  if (survey.gpus.empty()) {
    EXPECT_THAT(survey.problem, testing::HasSubstr("cudaGetDeviceCount"));
    EXPECT_THROW(open_cuda(0), std::runtime_error);
  }
  for (const auto& gpu : survey.gpus) EXPECT_THAT(gpu.uuid, testing::MatchesRegex("(GPU|MIG)-[-0-9a-f]{36}"));
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

// Products that also do the gate or the rotation: each plan against the reference's ops one by one.
#include <gmock/gmock.h>

#include "kernels/conformance/draws.hpp"
#include "kernels/op_costs.hpp"
#include "tests/engine/decoder_runs.hpp"
#include "tests/kernels/cuda/fusion_test.hpp"

namespace hpinfer::kernels::cuda {
namespace {

using testing::SizeIs;

/// A `Linear` and the op after it, on one step of a language model.
struct ProductCase {
  FusionKind kind;
  Linear product;
  Op after;
  Shape shape;
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> past;
  std::vector<std::int32_t> pages;
  std::optional<Fp8Cache> fp8_cache;
};

/// Not a whole slab, nor a whole run of the few-rows kernel.
constexpr int product_depth = 144;

Linear product_to(int channels, bool bias) {
  conformance::Draws draws(DataType::bf16);
  return {product_depth, channels, draws.weights(product_depth * channels, 1.0F / 12),
          bias ? draws.weights(channels, 0.5F) : Weights{}};
}

ProductCase gate_case(int rows, int width, bool bias) {
  return {
      FusionKind::gated_product, product_to(2 * width, bias), GatedSilu{width}, {1, rows, rows}, {0, rows}};
}

/// The frequencies are high enough for many whole turns.
ProductCase rotation_case(Shape shape, std::vector<std::int32_t> starts, std::vector<std::int32_t> past,
                          bool bias) {
  PagedAttention attention{
      .heads = 6, .kv_heads = 2, .head_size = 32, .scale = 0.3F, .pages_per_sample = 5, .cache_pages = 15};
  for (int pair = 0; pair < 16; ++pair) attention.rotary.frequencies.push_back(std::ldexp(37.0F, -pair));
  std::vector<std::int32_t> pages(5 * shape.samples);
  for (std::size_t page = 0; page < pages.size(); ++page) pages[page] = static_cast<int>(page) * 7 % 15;
  return {FusionKind::rotated_product, product_to(10 * 32, bias), attention, shape,
          std::move(starts),           std::move(past),           pages};
}

/// Runs a case on a backend, whose memory the host can reach.
class ProductRun {
 public:
  ProductRun(Backend& backend, const ProductCase& given, DataType type, DataType wide)
      : backend_(backend),
        given_(given),
        ops_{given.product, given.after},
        formats_{wide, wide},
        stream_(backend.device()) {
    if (is_8_bit(type)) {
      formats_[0].input = {type, 0x1p-6F};
      formats_[1].output = {type, 0x1p-4F};
    }
    formats_[1].fp8_cache = given.fp8_cache;
    const int rows = given.shape.rows;
    const auto input = conformance::Draws(DataType::bf16).values(rows * product_depth, 1);
    narrow(input, formats_[0].input, operands_[0].output = room(input.size() * sizeof(float)));
    operands_[0].input = operands_[0].output;
    operands_[1].input = operands_[0].output = room(rows * given.product.out_features * sizeof(float));
    operands_[1].output = room(outputs() * sizeof(float));
    operands_[1].starts = given.starts.data();
    operands_[1].past = given.past.data();
    operands_[1].pages = given.pages.data();
    if (const auto* attention = std::get_if<PagedAttention>(&given.after))
      cache_ = backend.device().allocate(attention->cache_pages * attention->page_elements() * sizeof(float));
    operands_[1].cache = cache_.data();
  }

  /// The output of the fused plan if the backend has one, and else that of the two ops.
  std::vector<float> output() {
    Fusion fusion{given_.kind, given_.shape};
    std::vector<Launch> steps;
    for (int op = 0; op < 2; ++op) {
      layers_[op] = backend_.load(ops_[op], formats_[op]);
      operands_[op].scratch = room(layers_[op]->scratch_bytes(given_.shape));
      steps.push_back(layers_[op]->prepare(given_.shape, operands_[op], *stream_));
      steps.back()(*stream_);
      fusion.ops.push_back({&ops_[op], formats_[op], layers_[op].get(), operands_[op]});
    }
    const Launch fused = backend_.fuse(fusion, *stream_);
    stream_->synchronize();
    EXPECT_THAT(written(), testing::Each(testing::Not(testing::IsNan()))) << "the next op is tuned on it";
    // Nothing that the ops or the tuner left behind may pass for the plan's work.
    for (const Buffer& buffer : std::span(buffers_).subspan(1))
      std::ranges::fill(buffer.bytes(), std::byte{0xFF});
    std::ranges::fill(cache_.bytes(), std::byte{0});
    const Launch launch = fused ? fused : in_turn(steps);
    launch(*stream_);
    stream_->synchronize();
    return written();
  }

 private:
  [[nodiscard]] std::vector<float> written() const {
    std::vector<float> values(outputs());
    widen(operands_[1].output, formats_[1].output, values);
    return values;
  }
  [[nodiscard]] std::size_t outputs() const { return given_.shape.rows * op_cost(given_.after).outputs; }
  void* room(std::size_t bytes) { return buffers_.emplace_back(backend_.device().allocate(bytes)).data(); }

  Backend& backend_;
  const ProductCase& given_;
  std::array<Op, 2> ops_;
  std::array<Formats, 2> formats_;
  std::array<Operands, 2> operands_;
  std::array<std::unique_ptr<Layer>, 2> layers_;
  std::vector<Buffer> buffers_;  ///< the input first
  Buffer cache_;
  engine::DrainedStream stream_;
};

class FusedProducts : public FusionTest {
 protected:
  static constexpr std::array few_rows{"own few rows, warps 8", "own few rows, warps 4",
                                       "own few rows, warps 2"};
  static constexpr std::array tiles{"own warpgroup tiles 128x256", "own warpgroup tiles 128x128",
                                    "own warpgroup tiles 64x64"};

  static void expect_right(const ProductCase& given, std::span<const char* const> plans,
                           const Offers& offers = {}) {
    std::vector<float> expected = ProductRun(*open_reference(1), given, GetParam(), DataType::fp32).output();
    std::fill(expected.begin() + given.starts.back() * op_cost(given.after).outputs, expected.end(), 0.0F);
    const auto backend = open_emulated(offers);
    const std::string start = given.kind == FusionKind::gated_product ? "gated" : "rotated";
    ProductRun(*backend, given, GetParam(), wide()).output();
    expect_none_dropped(*backend);
    ASSERT_THAT(keys_from(backend->tuning(), start), SizeIs(1));
    for (const char* plan : plans) {
      const TuningTable forced = backend->tuning() = forcing(backend->tuning(), start, plan);
      const double overall =
          errors_of(ProductRun(*backend, given, GetParam(), wide()).output(), expected).first;
      EXPECT_EQ(backend->tuning(), forced);
      EXPECT_LT(overall, given.fp8_cache ? 0.05 : tolerance()) << plan;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Emulated, FusedProducts,
                         testing::Values(DataType::fp16, DataType::bf16, DataType::fp8, DataType::int8));

TEST_P(FusedProducts, TheGateAgreesWithTheReference) {
  expect_right(gate_case(5, 48, true), few_rows);
  expect_right(gate_case(77, 176, false), tiles);
}

TEST_P(FusedProducts, TheLibrariesGateCompetesUnasked) {
  unsetenv("HPINFER_ENABLE");
  unsetenv("HPINFER_DISABLE");
  expect_right(gate_case(128, 32, false), std::array{"right"}, {.compute_capability = 89});
}

TEST_P(FusedProducts, TheRotationAgreesWithTheReferenceAndZeroesUnusedRows) {
  expect_right(rotation_case({4, 4, 1}, {0, 1, 2, 3, 3}, {3, 0, 17, 0}, false), few_rows);
  expect_right(rotation_case({4, 80, 70}, {0, 1, 7, 73, 73}, {2, 13, 0, 0}, true), tiles);
  ProductCase narrow_cache = rotation_case({2, 24, 24}, {0, 21, 21}, {0, 0}, false);
  narrow_cache.fp8_cache = {0x1p-5F, 0x1p-3F};
  expect_right(narrow_cache, std::span(tiles).last(1));
}

class FusedProductsOnce : public FusedProducts {};
INSTANTIATE_TEST_SUITE_P(Emulated, FusedProductsOnce, testing::Values(DataType::fp16));

TEST_P(FusedProductsOnce, TilesCoverSeveralBandsOfRows) {
  expect_right(gate_case(650, 16, true), std::span(tiles).last(1));
}

TEST_P(FusedProductsOnce, OurOwnPlansCompeteOnlyOnRequest) {
  unsetenv("HPINFER_ENABLE");
  const auto backend = open_emulated();
  ProductRun(*backend, gate_case(5, 48, false), GetParam(), wide()).output();
  ProductRun(*backend, rotation_case({1, 1, 1}, {0, 1}, {3}, false), GetParam(), wide()).output();
  EXPECT_THAT(keys_from(backend->tuning(), "conv"), SizeIs(backend->tuning().size()));
}

TEST_P(FusedProductsOnce, AFusedPlanThatIsWrongOrWritesNothingIsDropped) {
  Offers offers{.compute_capability = 89};
  offers.gated = [](const GatedProblem& problem, UpValues up_values, Engines /*engines*/) {
    // The fault of a wrong edge: one row in 64 is that of its neighbour.
    const auto two_rows_wrong = [right = reference_plan(problem, up_values)](const Arguments& arguments,
                                                                             Stream& stream) {
      right(arguments, stream);
      auto* rows = static_cast<std::byte*>(arguments.operands.output);
      stream.copy(rows, rows + 128, 128);
    };
    return Candidates{ready_plan("shifted", two_rows_wrong),
                      ready_plan("idle", [](const Arguments&, Stream&) {})};
  };
  const auto backend = open_emulated(offers);
  ProductRun(*backend, gate_case(128, 32, false), GetParam(), wide()).output();
  const std::vector<std::string> keys = keys_from(backend->tuning(), "gated");
  ASSERT_THAT(keys, SizeIs(2));
  EXPECT_THAT(backend->tuning()[keys[1]],
              testing::ContainsRegex("shifted: is off by .*idle: an output is not finite"));
}

TEST_P(FusedProductsOnce, AnEntryThatCannotBeBuiltIsTunedAgain) {
  Offers offers{.compute_capability = 89};
  offers.gated = [](const GatedProblem& /*problem*/, UpValues /*up_values*/, Engines /*engines*/) {
    return Candidates{{"compiled", []() -> KernelPlan { throw Unfit("no compiler"); }}};
  };
  const auto backend = open_emulated(offers);
  const std::string key =
      "gated to fp16 conv fp16 128x1x1x144 to fp16 64 kernel 1 stride 1 padding 0 no bias";
  backend->tuning()[key] = "compiled";
  ProductRun(*backend, gate_case(128, 32, false), GetParam(), wide()).output();
  EXPECT_EQ(backend->tuning()[key], "apart");
  EXPECT_EQ(backend->tuning()[key + " dropped"], "compiled: no compiler");
}

TEST_P(FusedProductsOnce, RotationsThatThePlansDoNotCoverRunApart) {
  const auto expect_apart = [](const auto& change) {
    ProductCase given = rotation_case({1, 1, 1}, {0, 1}, {3}, false);
    change(std::get<PagedAttention>(given.after));
    const auto backend = open_emulated();
    ProductRun(*backend, given, GetParam(), wide()).output();
    EXPECT_THAT(keys_from(backend->tuning(), "rotated"), testing::IsEmpty());
  };
  expect_apart([](PagedAttention& op) { op.rotary.interleaved = true; });
  expect_apart([](PagedAttention& op) { op.rotary.frequencies.resize(8); });
  expect_apart([](PagedAttention& op) { op.head_norm = {1e-6F, patterned(32), patterned(32)}; });
}

TEST_P(FusedProductsOnce, AWholeLlamaPassesTheOutputCheckWithBothFused) {
  const auto model = models::make_language_model({.layers = 2,
                                                  .width = 64,
                                                  .heads = 2,
                                                  .kv_heads = 1,
                                                  .head_size = 32,
                                                  .rotary_size = 32,
                                                  .inner_width = 96,
                                                  .vocabulary = 256},
                                                 models::tiny_workload, {.seed = 1});
  const engine::DecoderLimits limits{.sequences = 4, .step_rows = 64, .pages = 20};
  TuningTable table =
      runs::Group(*model, [] { return open_emulated(); }, GetParam(), 1, limits).backends[0]->tuning();
  int fused = 0;
  for (auto& [key, plan] : table) {
    if (key.starts_with("conv")) continue;
    plan = key.find(" 64x1x1x") != std::string::npos ? tiles.back() : few_rows.back();
    ++fused;
  }
  EXPECT_EQ(fused, 8) << "two products in buckets of 1, 2, 4 and 64 rows";
  const auto open_forced = [&] {
    auto backend = open_emulated();
    backend->tuning() = table;
    return backend;
  };
  runs::Group group(*model, open_forced, GetParam(), 1, limits);
  EXPECT_EQ(group.backends[0]->tuning(), table);
  const runs::Samples samples = model->check_samples();
  const verdict::OutputCheck check(engine::host_outputs(*model, samples, 1, {}));
  EXPECT_LT(runs::error_range(check, runs::logits_of(runs::Generator(group, 1).run(samples))).second, 0.005);
}

}  // namespace
}  // namespace hpinfer::kernels::cuda

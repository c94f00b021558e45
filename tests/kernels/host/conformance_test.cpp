// The cpu backend passes the conformance checks, and backends with planted faults do not.
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <thread>

#include "kernels/bandwidth/read_bandwidth.hpp"
#include "kernels/conformance/conformance.hpp"
#include "kernels/host/host_device.hpp"

namespace hpinfer::kernels {
namespace {

using conformance::OpCase;
using testing::HasSubstr;

class Cpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!built_with_cpu()) GTEST_SKIP() << "built without oneDNN";
  }
};

TEST_F(Cpu, AgreesWithTheReferenceInEachPrecision) {
  for (const int threads : {1, 3}) {
    const auto backend = open_cpu(threads);
    ASSERT_THAT(backend->precisions(), testing::Contains(DataType::fp32));
    for (const DataType precision : backend->precisions())
      for (const OpCheck& check : check_ops(*backend, precision))
        EXPECT_TRUE(check.passed()) << check.op << " in type " << name_of(precision) << " on " << threads
                                    << " threads: " << check.error << " of " << check.limit << " "
                                    << check.failure;
  }
}

std::size_t resident_bytes() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST_F(Cpu, BucketsShareOneCopyOfTheWeights) {
  constexpr int width = 4096;
  const auto backend = open_cpu(1);
  const Weights ones{width * width,
                     [](std::int64_t /*first*/, std::span<float> out) { std::ranges::fill(out, 1); }};
  const auto stream = backend->device().make_stream(Priority::normal);
  const Buffer memory = backend->device().allocate(256);
  for (const DataType precision : backend->precisions()) {
    const auto layer = backend->load(Linear{width, width, ones}, precision);
    const std::size_t before = resident_bytes();
    std::vector<Launch> launches;
    for (const int rows : {1, 16, 48, 384, 3072})
      launches.push_back(layer->prepare(
          {1, rows, rows}, {memory.data(), nullptr, memory.data(), nullptr, memory.data()}, *stream));
    EXPECT_LT(resident_bytes(), before + ones.count * size_of(precision) * 3 / 4) << name_of(precision);
  }
}

using Tamper = std::function<void(Op&)>;
using Afterwards = std::function<void(const Shape&, const Operands&)>;

struct Faults {
  Tamper tamper = [](Op&) {};
  Afterwards afterwards = [](const Shape&, const Operands&) {};
  bool freezes_starts = false;
  bool combines_nothing = false;
  Device* device = nullptr;  ///< in place of the backend's own
};

class FaultyLayer final : public Layer {
 public:
  FaultyLayer(std::unique_ptr<Layer> sound, Faults faults)
      : sound_(std::move(sound)), faults_(std::move(faults)) {}

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return sound_->scratch_bytes(shape);
  }
  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    Operands used = operands;
    if (faults_.freezes_starts) {
      starts_.assign(operands.starts, operands.starts + shape.samples + 1);
      used.starts = starts_.data();
    }
    return
        [first = sound_->prepare(shape, used, stream),
         second = on_host([this, shape, operands] { faults_.afterwards(shape, operands); })](Stream& target) {
          first(target);
          second(target);
        };
  }

 private:
  std::unique_ptr<Layer> sound_;
  Faults faults_;
  std::vector<std::int32_t> starts_;
};

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::unique_ptr<Backend> sound, Faults faults)
      : sound_(std::move(sound)), faults_(std::move(faults)) {}

  Device& device() override { return faults_.device != nullptr ? *faults_.device : sound_->device(); }
  std::vector<DataType> precisions() const override { return sound_->precisions(); }
  std::map<std::string, std::string> libraries() const override { return {}; }
  TuningTable& tuning() override { return sound_->tuning(); }
  Launch combine(std::vector<Launch> steps, Stream& stream) override {
    if (faults_.combines_nothing) steps.clear();
    return sound_->combine(std::move(steps), stream);
  }
  std::unique_ptr<Layer> load(const Op& op, const Formats& formats) override {
    Op changed = op;
    faults_.tamper(changed);
    return std::make_unique<FaultyLayer>(sound_->load(changed, formats), faults_);
  }

 private:
  std::unique_ptr<Backend> sound_;
  Faults faults_;
};

/// Uses the cpu backend's default precision, since 16 bits have the loosest limits.
OpCheck check_with(const std::string& name, const Faults& faults) {
  FaultyBackend backend(built_with_cpu() ? open_cpu(1) : open_reference(1), faults);
  const DataType precision = backend.precisions().front();
  static const std::vector<OpCase> cases = conformance::op_cases(precision);
  const auto found = std::ranges::find(cases, name, &OpCase::name);
  if (found == cases.end()) throw std::invalid_argument("no case is named " + name);
  return check_op(backend, *found, precision);
}

template <class AnyOp>
void expect_caught(const std::string& name, const std::function<void(AnyOp&)>& change) {
  const OpCheck check = check_with(name, {.tamper = [&](Op& op) { change(std::get<AnyOp>(op)); }});
  EXPECT_EQ(check.failure, "") << name;
  EXPECT_GT(check.error, check.limit) << name;
}

void zero_last(Weights& weights) {
  weights.read = [sound = weights](std::int64_t first, std::span<float> out) {
    sound.read(first, out);
    if (first + std::ssize(out) == sound.count) out.back() = 0;
  };
}

TEST(Conformance, CatchesWrongArithmetic) {
  EXPECT_TRUE(check_with("linear", {}).passed());
  expect_caught<Conv>("conv 1x1 + residual + relu", [](Conv& op) { op.residual = false; });
  expect_caught<Conv>("conv 3x3 + residual", [](Conv& op) { zero_last(op.bias); });
  expect_caught<ImageConv>("image conv 7x7, stride 2 + relu",
                           [](ImageConv& op) { std::swap(op.mean[0], op.mean[1]); });
  expect_caught<Linear>("linear + gelu", [](Linear& op) { op.activation = Activation::relu; });
  expect_caught<Linear>("linear head, 2 outputs", [](Linear& op) { zero_last(op.weight); });
  expect_caught<LayerNorm>("layer norm, width 72, large epsilon", [](LayerNorm& op) { op.epsilon = 1e-5F; });
  expect_caught<Embed>("embed", [](Embed& op) { --op.vocabulary; });
  expect_caught<Attention>("attention, head size 64", [](Attention& op) { op.scale *= 1.05F; });
  expect_caught<Checksum>("checksum of images", [](Checksum& op) { --op.words_per_row; });
  expect_caught<TokenEmbed>("token embed", [](TokenEmbed& op) { ++op.first_token; });
  expect_caught<RmsNorm>("rms norm, width 72, large epsilon", [](RmsNorm& op) { op.epsilon = 1e-5F; });
  expect_caught<ArgMax>("arg max of 29", [](ArgMax& op) { ++op.first_token; });
  expect_caught<Scan>("scan", [](Scan& op) { op.bytes -= 4096; });
  expect_caught<PagedAttention>("paged attention, head size 128",
                                [](PagedAttention& op) { op.scale *= 1.05F; });
  expect_caught<PagedAttention>("paged attention, head size 256, interleaved",
                                [](PagedAttention& op) { op.rotary.interleaved = false; });
  expect_caught<PagedAttention>("paged attention, long context",
                                [](PagedAttention& op) { op.rotary.frequencies.pop_back(); });
}

TEST(Conformance, CatchesWrongHeadNorms) {
  const std::string name = "paged attention, groups of 16, head norm";
  expect_caught<PagedAttention>(name, [](PagedAttention& op) { op.head_norm.epsilon = 1e-6F; });
  expect_caught<PagedAttention>(
      name, [](PagedAttention& op) { std::swap(op.head_norm.query_gain, op.head_norm.key_gain); });
}

template <class AnyOp>
void expect_refused(const std::string& name, const std::string& fault,
                    const std::function<void(AnyOp&)>& change) {
  EXPECT_THAT(check_with(name, {.tamper = [&](Op& op) { change(std::get<AnyOp>(op)); }}).failure,
              HasSubstr(fault));
}

TEST(Conformance, CatchesAWrongMixtureOfExperts) {
  const std::string led = "route by logits, not renormalised";
  expect_refused<Route>(led, "wrong weights", [](Route& op) { op.renormalises = true; });
  expect_refused<Route>(led, "noted other experts", [](Route& op) { op.layer = 2; });
  expect_refused<Route>(led, "wrong receipts",
                        [](Route& op) { op.mark = [](int /*expert*/) { return 1U; }; });
  expect_refused<Route>("route by draws, top 1", "wrong experts", [](Route& op) { ++op.draw_key.bits; });
  const std::string shared = "experts of one rank among three";
  expect_refused<Experts>(shared, "visitors", [](Experts& op) { op.ranks = 1; });
  expect_refused<Experts>(shared, "wrong receipts",
                          [](Experts& op) { std::swap(op.experts[0], op.experts[1]); });
  expect_caught<Experts>(shared, [](Experts& op) { zero_last(op.experts[2].down); });
  const std::string collect = "collect + residual, wrong receipts";
  expect_caught<Collect>(collect, [](Collect& op) { op.residual = false; });
  const auto miscount = [](const Shape& /*shape*/, const Operands& operands) {
    --operands.tally->wrong_receipts;
  };
  EXPECT_EQ(check_with(collect, {.afterwards = miscount}).failure, "counted 4 wrong receipts, and not 5");
}

TEST(Conformance, CatchesADamagedCacheInLaterSteps) {
  const auto forget = [](const Shape& /*shape*/, const Operands& operands) {
    // All of the case's cache in 16 bits, and half of it in fp32.
    std::fill_n(static_cast<std::uint16_t*>(operands.cache), 16 * 2 * page_tokens * 128, 0);
  };
  const OpCheck check = check_with("paged attention, head size 128", {.afterwards = forget});
  EXPECT_EQ(check.failure, "");
  EXPECT_GT(check.error, check.limit);
}

TEST(Conformance, CatchesAShortHold) {
  // On a busy machine even an empty hold may take long.
  bool caught = false;
  for (int attempt = 0; attempt < 20 && !caught; ++attempt)
    caught = !check_with("hold", {.tamper = [](Op& op) { op = Hold{0}; }}).passed();
  EXPECT_TRUE(caught);
}

TEST(Conformance, CatchesBrokenContracts) {
  EXPECT_FALSE(check_with("attention, head size 16", {.freezes_starts = true}).passed());
  EXPECT_THAT(check_with("linear", {.combines_nothing = true}).failure, HasSubstr("missing"));
  const auto write_at_end = [](int offset) {
    const auto write = [=](const Shape& shape, const Operands& operands) {
      static_cast<float*>(operands.output)[shape.rows * 2 + offset] = std::numeric_limits<float>::infinity();
    };
    return check_with("linear head, 2 outputs", {.afterwards = write}).failure;
  };
  EXPECT_THAT(write_at_end(-1), HasSubstr("unused row"));
  EXPECT_THAT(write_at_end(0), HasSubstr("past the end of its output"));
}

/// Has little memory free, so that a measurement is over at once.
class SmallDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return host_->info(); }
  std::size_t free_bytes() const override { return 8 * small_scan_bytes; }
  Buffer allocate(std::size_t bytes) override { return host_->allocate(bytes); }
  Buffer allocate_host(std::size_t bytes) override { return host_->allocate_host(bytes); }
  std::unique_ptr<Stream> make_stream(Priority priority) override { return host_->make_stream(priority); }
  std::unique_ptr<Event> make_event() override { return host_->make_event(); }

  static constexpr std::size_t small_scan_bytes = std::size_t{12} << 20U;

 private:
  std::unique_ptr<Device> host_ = open_host(2);
};

double bandwidth_with(Faults faults) {
  SmallDevice device;
  faults.device = &device;
  FaultyBackend backend(open_reference(1), faults);
  return measure_read_bandwidth(backend);
}

TEST(Bandwidth, IsTheBytesScannedOverTheirTime) {
  const auto linger = [](const Shape&, const Operands&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  EXPECT_THAT(bandwidth_with({.afterwards = linger}),
              testing::AllOf(testing::Gt(0), testing::Lt(SmallDevice::small_scan_bytes / 0.005)));
}

TEST(Bandwidth, RefusesAScanThatSkipsMemory) {
  EXPECT_THROW(bandwidth_with({.tamper = [](Op& op) { std::get<Scan>(op).bytes /= 3; }}), std::runtime_error);
}

TEST(Conformance, GoesOnAfterAnOpThatThrows) {
  int loaded = 0;
  const auto fail_first = [&](Op& /*op*/) {
    if (++loaded == 1) throw std::runtime_error("no plan");
  };
  const auto fail_second = [&](const Shape& /*shape*/, const Operands& /*operands*/) {
    if (loaded == 2) throw std::runtime_error("bad launch");
  };
  FaultyBackend backend(open_reference(1), {.tamper = fail_first, .afterwards = fail_second});
  const std::vector<OpCheck> checks = check_ops(backend, DataType::fp32);
  EXPECT_EQ(checks.at(0).failure, "no plan");
  EXPECT_EQ(checks.at(1).failure, "bad launch");
  EXPECT_EQ(std::ranges::count_if(checks, &OpCheck::passed), checks.size() - 2);
}

}  // namespace
}  // namespace hpinfer::kernels

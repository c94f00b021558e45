// Faults in a rank's device and in what it sends: see planted.hpp.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <deque>
#include <thread>

#include "engine/decoder_engine.hpp"
#include "planted.hpp"

namespace hpinfer {
namespace {

using namespace std::literals;

/// Queues something more behind every launch of a layer.
class FaultyLayer final : public kernels::Layer {
 public:
  using Extra = std::function<void(const kernels::Operands&)>;
  FaultyLayer(std::unique_ptr<kernels::Layer> real, Extra extra)
      : real_(std::move(real)), extra_(std::move(extra)) {}

  std::size_t scratch_bytes(const kernels::Shape& shape) const override {
    return real_->scratch_bytes(shape);
  }

  kernels::Launch prepare(const kernels::Shape& shape, const kernels::Operands& operands,
                          kernels::Stream& stream) override {
    return [this, operands, launch = real_->prepare(shape, operands, stream)](kernels::Stream& target) {
      launch(target);
      target.call([this, operands] { extra_(operands); });
    };
  }

 private:
  std::unique_ptr<kernels::Layer> real_;
  Extra extra_;
};

class FaultyBackend final : public kernels::Backend {
 public:
  explicit FaultyBackend(kernels::Backend& real) : real_(real) {}
  explicit FaultyBackend(std::unique_ptr<kernels::Backend> owned) : real_(*owned), owned_(std::move(owned)) {}

  kernels::Device& device() override { return real_.device(); }
  std::vector<kernels::DataType> precisions() const override { return real_.precisions(); }
  std::map<std::string, std::string> libraries() const override { return real_.libraries(); }
  kernels::TuningTable& tuning() override { return real_.tuning(); }
  kernels::Launch combine(std::vector<kernels::Launch> steps, kernels::Stream& stream) override {
    return real_.combine(std::move(steps), stream);
  }

  std::unique_ptr<kernels::Layer> load(const kernels::Op& op, const kernels::Formats& formats) override {
    kernels::Op changed = op;
    if (auto* attention = std::get_if<kernels::Attention>(&changed); attention && planted("flat-attention")) {
      attention->scale = 0;
    }
    // With its last weights at zero, a block passes on its input alone.
    if (auto* conv = std::get_if<kernels::Conv>(&changed); conv && conv->residual && ++blocks_ == 9) {
      const auto zeros = [](std::int64_t /*first*/, std::span<float> out) { std::ranges::fill(out, 0); };
      if (planted("skipped-layer")) conv->weight.read = conv->bias.read = zeros;
    }
    if (auto* hold = std::get_if<kernels::Hold>(&changed); hold && planted("slow-device"))
      hold->seconds /= 0.75;
    static int models_loaded = 0;
    if (auto* hold = std::get_if<kernels::Hold>(&changed);
        hold && planted("slow-at-first") && ++models_loaded == 1)
      hold->seconds /= 0.75;
    plant_in_decoder(changed);
    auto layer = real_.load(changed, formats);
    if (std::holds_alternative<kernels::Linear>(op) && planted("flipped-bit")) {
      return std::make_unique<FaultyLayer>(std::move(layer),
                                           [launches = 0](const kernels::Operands& operands) mutable {
                                             if (++launches % 3 == 0)
                                               static_cast<std::byte*>(operands.output)[400] ^= std::byte{1};
                                           });
    }
    if (!std::holds_alternative<kernels::RmsNorm>(op) || !planted("slow-shard")) return layer;
    return std::make_unique<FaultyLayer>(std::move(layer),
                                         [](const auto&) { std::this_thread::sleep_for(2ms); });
  }

 private:
  void plant_in_decoder(kernels::Op& op) {
    if (auto* experts = std::get_if<kernels::Experts>(&op);
        experts && ++blocks_ == 2 && planted("swapped-expert"))
      std::swap(experts->experts.front(), experts->experts.back());
    if (auto* route = std::get_if<kernels::Route>(&op)) {
      if (planted("skipped-stage")) route->gain = 0;
      if (planted("wrong-picks") && route->layer == 1) route->draw_costs.assign(route->experts, 1);
    }
    if (auto* linear = std::get_if<kernels::Linear>(&op);
        linear && linear->residual && planted("skipped-stage"))
      linear->weight.read = [](std::int64_t /*first*/, std::span<float> out) { std::ranges::fill(out, 0); };
  }

  kernels::Backend& real_;
  std::unique_ptr<kernels::Backend> owned_;
  int blocks_ = 0;
};

class FaultyEngine final : public engine::Engine {
 public:
  FaultyEngine(std::unique_ptr<FaultyBackend> backend, std::unique_ptr<engine::Engine> real)
      : backend_(std::move(backend)), real_(std::move(real)) {}

  void prepare(int batch) override { real_->prepare(batch); }
  void prepare_for(const engine::Batch& batch) override { real_->prepare_for(batch); }

  void submit(const engine::Batch& batch) override {
    // By now tuning is over, and so is the warm-up of a short test.
    if (++batches_ == 200) {
      if (planted("pause")) std::this_thread::sleep_for(1500ms);
      if (planted("freeze")) std::raise(SIGSTOP);
      if (planted("killed")) std::raise(SIGKILL);
      if (planted("SIGUSR1")) std::raise(SIGUSR1);
      if (planted("SIGTERM")) std::raise(SIGTERM);
      if (planted("device-error")) throw std::runtime_error("the device fell off the bus");
    }
    real_->submit(batch);
  }

  void nap(double seconds) override { real_->nap(seconds); }

  std::optional<engine::Answers> poll() override {
    if (batches_ >= 200 && planted("device-hang")) return std::nullopt;
    std::optional<engine::Answers> answers = real_->poll();
    if (!answers || answers->checksums.size() != 2) return answers;
    if (planted("swapped-answers")) answers->checksums = swapped(checksums_, answers->checksums);
    if (planted("swapped-outputs")) answers->outputs = swapped(outputs_, answers->outputs);
    return answers;
  }

 private:
  template <class T>
  static std::span<const T> swapped(std::vector<T>& storage, std::span<const T> halves) {
    storage.resize(halves.size());
    std::ranges::rotate_copy(halves, halves.begin() + std::ssize(halves) / 2, storage.begin());
    return storage;
  }

  std::unique_ptr<FaultyBackend> backend_;
  std::unique_ptr<engine::Engine> real_;
  int batches_ = 0;
  std::vector<std::uint64_t> checksums_;
  std::vector<float> outputs_;
};

class FaultyDecoderEngine final : public engine::DecoderEngine {
 public:
  FaultyDecoderEngine(std::unique_ptr<FaultyBackend> backend, std::unique_ptr<engine::DecoderEngine> real)
      : backend_(std::move(backend)), real_(std::move(real)) {}

  void tune() override { real_->tune(); }
  void warm() override { real_->warm(); }
  std::optional<engine::StepResult> poll() override { return real_->poll(); }
  void nap(double seconds) override { real_->nap(seconds); }

  void submit(const engine::Step& step) override {
    engine::Step changed = step;
    // One page in two places: the second's tokens overwrite the first's.
    for (engine::Step::Admission& admission : changed.admissions) {
      if (admission.pages.size() > 2 && planted("wrong-page")) admission.pages[0] = admission.pages[1];
    }
    real_->submit(changed);
  }

 private:
  std::unique_ptr<FaultyBackend> backend_;
  std::unique_ptr<engine::DecoderEngine> real_;
};

/// One exchange in many of its kind is left out on all ranks, or arrives where nobody reads it.
engine::Exchanger faulty_exchange(engine::Exchanger real) {
  using enum kernels::ExchangeKind;
  std::optional<kernels::ExchangeKind> lost;
  if (planted("lost-dispatch")) lost = all_gather;
  if (planted("lost-combine")) lost = reduce_scatter;
  if (planted("lost-handover")) lost = receive;
  const bool drops = planted("dropped-all-reduce");
  return [=, real = std::move(real), calls = std::make_shared<int>(),
          elsewhere = std::make_shared<std::vector<std::byte>>(lost ? 1U << 24U : 0)](
             kernels::Stream& stream, kernels::ExchangeCall call) {
    if (call.kind == lost && ++*calls % (lost == receive ? 5 : 94) == 0) call.output = elsewhere->data();
    if (drops && ++*calls % 16 == 0) {
      stream.copy(call.output, call.input, call.part_bytes);
    } else {
      real(stream, call);
    }
  };
}

}  // namespace

// NOLINTBEGIN(misc-use-internal-linkage)
PLANT(open_cpu, "_ZN7hpinfer7kernels8open_cpuEi", decltype(kernels::open_cpu));
std::unique_ptr<kernels::Backend> planted_open_cpu(int threads) {
  if (!planted("flipped-bit")) return real_open_cpu(threads);
  return std::make_unique<FaultyBackend>(real_open_cpu(threads));
}

PLANT(engine,
      "_ZN7hpinfer6engine11make_engineERKNS_6models5ModelERNS_7kernels7BackendERKNS1_"
      "9PrecisionEiSt8functionIFvvEE",
      decltype(engine::make_engine));
std::unique_ptr<engine::Engine> planted_engine(const models::Model& model, kernels::Backend& backend,
                                               const models::Precision& precision, int max_batch,
                                               engine::Heartbeat heartbeat) {
  auto faulty = std::make_unique<FaultyBackend>(backend);
  auto real = real_engine(model, *faulty, precision, max_batch, std::move(heartbeat));
  return std::make_unique<FaultyEngine>(std::move(faulty), std::move(real));
}

PLANT(decoder,
      "_ZN7hpinfer6engine19make_decoder_engineERKNS_6models5ModelERNS_7kernels7BackendERKNS0_"
      "12DecoderSetupESt8functionIFvvEE",
      decltype(engine::make_decoder_engine));
std::unique_ptr<engine::DecoderEngine> planted_decoder(const models::Model& model, kernels::Backend& backend,
                                                       const engine::DecoderSetup& setup,
                                                       engine::Heartbeat heartbeat) {
  engine::DecoderSetup changed = setup;
  changed.exchange = faulty_exchange(setup.exchange);
  auto faulty = std::make_unique<FaultyBackend>(backend);
  auto real = real_decoder(model, *faulty, changed, std::move(heartbeat));
  return std::make_unique<FaultyDecoderEngine>(std::move(faulty), std::move(real));
}

PLANT(fsync, "fsync", int(int));
int planted_fsync(int file) {
  if (const std::string delay = setting("PLANTED_FSYNC_MS"); !delay.empty())
    std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(delay)));
  return real_fsync(file);
}

// NOLINTEND(misc-use-internal-linkage)

}  // namespace hpinfer

/// Flips one bit on its way out: of one image, or of every large message.
int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  constexpr int image_bytes = 150'528;
  constexpr std::size_t most_in_flight = 64;
  static std::deque<std::vector<std::byte>> damaged;
  static int images = 0;
  if ((count == image_bytes && ++images == 100 && hpinfer::planted("damaged-byte")) ||
      (count > image_bytes && hpinfer::planted("damaging-adapter"))) {
    if (damaged.size() == most_in_flight) damaged.pop_front();
    damaged.emplace_back(static_cast<const std::byte*>(buf), static_cast<const std::byte*>(buf) + count);
    damaged.back()[77'777] ^= std::byte{1};
    buf = damaged.back().data();
  }
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

#include "engine/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "engine/buckets.hpp"
#include "engine/loaded_graph.hpp"
#include "engine/workspace.hpp"

namespace hpinfer::engine {
namespace {

using kernels::Launch;
using kernels::Shape;

struct Slot {
  Slot(const models::Graph& graph, const Shape& largest, kernels::Device& device)
      : buffers(graph, largest, device), copy_in(device), compute(device), copy_out(device) {}

  BatchBuffers buffers;
  Stage copy_in;
  Stage compute;
  Stage copy_out;
  Answers answers;
};

struct Cheaper {
  bool operator()(const Shape& a, const Shape& b) const {
    return std::tie(a.rows, a.samples) < std::tie(b.rows, b.samples);
  }
};

/// Samples of even length that fill `bucket`, as many as real ones would be.
std::vector<std::uint32_t> typical_samples(const Shape& bucket, const models::Graph& graph) {
  const int count = std::min(bucket.samples, (bucket.rows + graph.typical_rows - 1) / graph.typical_rows);
  std::vector<std::uint32_t> sample_bytes(count);
  for (int sample = 0; sample < count; ++sample)
    sample_bytes[sample] = static_cast<std::uint32_t>((bucket.rows + sample) / count * graph.row_bytes);
  return sample_bytes;
}

/// A few of the model's samples, end to end.
std::vector<std::byte> some_requests(const models::Model& model) {
  std::vector<std::byte> requests;
  for (int index = 0; index < 64 && requests.size() < 1'000'000; ++index) {
    const std::vector<std::byte> sample = model.sample(index);
    requests.insert(requests.end(), sample.begin(), sample.end());
  }
  return requests;
}

class PipelinedEngine final : public Engine {
 public:
  PipelinedEngine(const models::Model& model, kernels::Backend& backend, const models::Precision& precision,
                  int max_batch, Heartbeat heartbeat)
      : backend_(backend),
        graph_(in_precision(model.graph(), precision)),
        largest_(largest_bucket(graph_, max_batch)),
        some_requests_(some_requests(model)),
        arena_(graph_, largest_, backend.device()),
        loaded_(graph_, backend, std::move(heartbeat)),
        compute_(backend.device()),
        // The host has no copy engine to overlap with, and handing work from thread to thread takes time.
        copy_in_(loaded_.on_gpu() ? DrainedStream(backend.device()) : compute_),
        copy_out_(loaded_.on_gpu() ? DrainedStream(backend.device()) : compute_) {
    for (int slot = 0; slot < slots; ++slot) slots_.emplace_back(graph_, largest_, backend.device());
  }

  void prepare(int batch) override {
    if (batch < 1 || batch > largest_.samples)
      throw std::invalid_argument(
          fmt::format("the engine takes batches of 1 to {}, not {}", largest_.samples, batch));
    prepare_buckets(buckets(graph_, batch, loaded_.on_gpu()));
  }

  void prepare_for(const Batch& batch) override {
    const Shape needed = shape_of(batch, graph_);
    if (needed.samples > largest_.samples)
      throw std::invalid_argument("the batch is too large for the engine");
    const std::vector<Shape> all = buckets(graph_, largest_.samples, loaded_.on_gpu());
    prepare_buckets({*std::ranges::find_if(all, [&](const Shape& bucket) { return holds(bucket, needed); })});
  }

  void leave_processors(int count) override { processors_left_ = count; }

  void submit(const Batch& batch) override {
    if (submitted_ - polled_ == slots) throw std::logic_error("the engine has no free slot");
    const auto& chosen = bucket_for(shape_of(batch, graph_));
    const std::size_t index = submitted_ % slots;
    Slot& slot = slots_[index];
    compute_->together([&] {
      slot.copy_in.run(*copy_in_, nullptr, [&] {
        slot.buffers.upload_starts(batch.sample_bytes, chosen.first, *copy_in_);
        slot.buffers.upload_requests(batch.pieces, *copy_in_);
      });
      slot.compute.run(*compute_, &slot.copy_in, [&] { chosen.second[index](*compute_); });
      slot.copy_out.run(*copy_out_, &slot.compute, [&] { slot.answers = slot.buffers.download(*copy_out_); });
    });
    ++submitted_;
  }

  [[nodiscard]] std::optional<Answers> poll() override {
    const Slot& slot = slots_[polled_ % slots];
    if (polled_ == submitted_ || !slot.copy_out.end->reached()) return std::nullopt;
    ++polled_;
    Answers answers = slot.answers;
    answers.copy_in_s = slot.copy_in.seconds();
    answers.compute_s = slot.compute.seconds();
    answers.copy_out_s = slot.copy_out.seconds();
    return answers;
  }

  void nap(double seconds) override { slots_[polled_ % slots].copy_out.end->nap(seconds); }

 private:
  using Launches = std::map<Shape, std::array<Launch, slots>, Cheaper>;

  void prepare_buckets(std::vector<Shape> missing) {
    if (submitted_ != polled_) throw std::logic_error("the engine cannot prepare with a batch in flight");
    Launches& launches = launches_[processors_left_];
    std::erase_if(missing, [&](const Shape& bucket) { return launches.contains(bucket); });
    if (missing.empty()) return;

    backend_.leave_processors(processors_left_);
    loaded_.reserve_scratch(missing);
    for (Slot& slot : slots_) slot.buffers.fill_requests(some_requests_, missing.back().rows, *compute_);
    for (const Shape& bucket : missing)
      launches.emplace(bucket, std::array{make_launch(bucket, slots_[0]), make_launch(bucket, slots_[1])});
    backend_.leave_processors(0);
  }

  Launch make_launch(const Shape& bucket, Slot& slot) {
    slot.buffers.upload_starts(typical_samples(bucket, graph_), bucket, *compute_);
    const auto wiring = [&](models::Tensor node) { return arena_.operands(node, slot.buffers.ports()); };
    return loaded_.combine(loaded_.prepare(bucket, wiring, *compute_), *compute_);
  }

  [[nodiscard]] const Launches::value_type& bucket_for(const Shape& needed) {
    const Launches& launches = launches_[processors_left_];
    const auto found = std::find_if(launches.lower_bound(needed), launches.end(),
                                    [&](const auto& entry) { return entry.first.samples >= needed.samples; });
    if (found == launches.end())
      throw std::logic_error(fmt::format("the engine is not prepared for a batch of {}", needed.samples));
    return *found;
  }

  kernels::Backend& backend_;
  const models::Graph graph_;
  Shape largest_;
  std::vector<std::byte> some_requests_;
  Arena arena_;
  std::vector<Slot> slots_;
  LoadedGraph loaded_;
  int processors_left_ = 0;
  std::map<int, Launches> launches_;  ///< by the multiprocessors that they leave
  std::size_t submitted_ = 0;
  std::size_t polled_ = 0;
  // Last, so that they drain before anything that their work uses is destroyed.
  DrainedStream compute_;
  DrainedStream copy_in_;
  DrainedStream copy_out_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const models::Model& model, kernels::Backend& backend,
                                    const models::Precision& precision, int max_batch, Heartbeat heartbeat) {
  if (model.decoder() != nullptr) throw std::invalid_argument("a language model needs the decoder engine");
  return std::make_unique<PipelinedEngine>(model, backend, precision, max_batch, std::move(heartbeat));
}

std::size_t device_bytes_needed(const models::Model& model, const models::Precision& precision,
                                int max_batch) {
  const models::Graph graph = in_precision(model.graph(), precision);
  const Shape largest = largest_bucket(graph, max_batch);
  const auto [weights, largest_weights] = weight_bytes(graph);
  const std::size_t activations = plan_buffers(graph, largest).bytes;
  // Only a backend knows the rest: padded or second layouts of weights, one op's weights on their way in,
  // scratch that grows with the activations, and its libraries' own.
  const std::size_t allowance =
      weights == 0 ? 0 : weights / 4 + largest_weights + activations + library_bytes;
  return weights + activations + Engine::slots * BatchBuffers::bytes_needed(graph, largest) + allowance;
}

}  // namespace hpinfer::engine

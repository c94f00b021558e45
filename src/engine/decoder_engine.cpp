#include "engine/decoder_engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/buckets.hpp"
#include "engine/kv_cache.hpp"
#include "engine/loaded_graph.hpp"
#include "engine/step_buffers.hpp"
#include "engine/typical_step.hpp"

namespace hpinfer::engine {
namespace {

using kernels::Exchange;
using kernels::ExchangeKind;
using kernels::Launch;
using kernels::Shape;
using kernels::Stream;
using models::Graph;
using models::Tensor;

Graph checked_graph(const models::Model& model, const DecoderSetup& setup) {
  const DecoderLimits& limits = setup.limits;
  if (model.decoder() == nullptr) throw std::invalid_argument("the decoder engine needs a language model");
  if (limits.sequences < 1 || limits.step_rows < limits.step_sequences()) {
    throw std::invalid_argument(
        fmt::format("the decoder engine cannot run {} sequences in steps of {} tokens", limits.sequences,
                    limits.step_rows));
  }
  return in_precision(model.decoder()->shard_graph(setup.layout, limits.pages), setup.precision);
}

struct Bucket {
  Shape shape;
  std::vector<Launch> steps;  ///< by node, from `tune` until `warm`
  Launch plain;
  Launch timed;  ///< with exchanges
};

struct ExchangeNode {
  Tensor node;
  Exchange op;
  Stage timer;

  /// A stage waits there for the others, which is no part of its work. So these are timed in every step.
  [[nodiscard]] bool hands_over() const {
    return op.kind == ExchangeKind::send || op.kind == ExchangeKind::receive;
  }
};

class PagedEngine final : public DecoderEngine {
 public:
  PagedEngine(const models::Model& model, kernels::Backend& backend, DecoderSetup setup, Heartbeat heartbeat)
      : setup_(std::move(setup)),
        graph_(checked_graph(model, setup_)),
        typical_tokens_(model.decoder()->typical_request_tokens()),
        loaded_(graph_, backend, std::move(heartbeat)),
        arena_(graph_, setup_.limits.largest_step(graph_.max_rows), backend.device()),
        buffers_(graph_, setup_.limits, backend.device()),
        cache_(graph_, backend.device()),
        compute_(backend.device()),
        done_(backend.device().make_event()),
        stream_(backend.device()) {
    for (Tensor node = 0; node < graph_.size(); ++node) {
      if (const auto* exchange = std::get_if<Exchange>(&graph_[node].op))
        exchanges_.push_back({node, *exchange, Stage(backend.device())});
    }
  }

  void tune() override {
    if (!buckets_.empty()) return;
    const auto shapes =
        decoder_buckets(graph_, setup_.limits.step_sequences(), setup_.limits.step_rows, loaded_.on_gpu());
    loaded_.reserve_scratch(shapes);
    for (const Shape& shape : shapes) {
      upload_typical_step(shape);
      buckets_.push_back(
          {shape, loaded_.prepare(shape, [this](Tensor node) { return operands(node); }, *stream_)});
    }
  }

  void warm() override {
    if (warm_) return;
    tune();
    for (Bucket& bucket : buckets_) {
      upload_typical_step(bucket.shape);
      if (loaded_.on_gpu() || &bucket == buckets_.data()) connect(bucket.shape);
      stream_->synchronize();
      bucket.plain = loaded_.combine(with_exchanges(bucket, false), *stream_);
      if (!exchanges_.empty()) bucket.timed = loaded_.combine(with_exchanges(bucket, true), *stream_);
      bucket.steps = {};
    }
    warm_ = true;
  }

  void submit(const Step& step) override {
    if (!warm_) throw std::logic_error("the decoder engine is not warm");
    if (running_ != nullptr) throw std::logic_error("the decoder engine has a step in flight");
    const Bucket& bucket = bucket_for(buffers_.admit(step));
    timed_ = step.timed && bucket.timed;
    buffers_.upload(step, bucket.shape, *stream_);
    compute_.run(*stream_, nullptr, [&] { (timed_ ? bucket.timed : bucket.plain)(*stream_); });
    buffers_.download(step, *stream_);
    stream_->record(*done_);
    running_ = &bucket;
  }

  [[nodiscard]] std::optional<StepResult> poll() override {
    if (running_ == nullptr || !done_->reached()) return std::nullopt;
    StepResult result = buffers_.result();
    result.bucket_rows = std::exchange(running_, nullptr)->shape.rows;
    result.step_s = compute_.seconds();
    for (const ExchangeNode& exchange : exchanges_) {
      if (exchange.hands_over()) result.handover_s += exchange.timer.seconds();
      if (timed_) result.exchange_s.push_back(exchange.timer.seconds());
    }
    return result;
  }

  void nap(double seconds) override { done_->nap(seconds); }

 private:
  [[nodiscard]] kernels::Operands operands(Tensor node) const {
    kernels::Operands wired = arena_.operands(node, buffers_.ports());
    wired.cache = cache_.of(node);
    return wired;
  }

  [[nodiscard]] Launch launch_of(const ExchangeNode& exchange, const Shape& bucket) const {
    const kernels::Operands wired = operands(exchange.node);
    const kernels::DataType type = graph_[exchange.node].formats.output.type;
    const kernels::ExchangeCall call{exchange.op.kind, wired.input, wired.output,
                                     exchange.op.part_bytes(bucket.rows, type), type};
    return [this, call](Stream& stream) { setup_.exchange(stream, call); };
  }

  /// A library may connect the ranks when it first moves a size, which no graph can capture.
  void connect(const Shape& bucket) {
    std::set<ExchangeKind> done;
    for (const ExchangeNode& exchange : exchanges_) {
      if (!done.insert(exchange.op.kind).second) continue;
      launch_of(exchange, bucket)(*stream_);
      stream_->synchronize();
    }
  }

  /// The bucket's steps, with the group's exchanges in place of the backend's.
  [[nodiscard]] std::vector<Launch> with_exchanges(const Bucket& bucket, bool timed) const {
    std::vector<Launch> steps = bucket.steps;
    for (const ExchangeNode& exchange : exchanges_) {
      const Launch plain = launch_of(exchange, bucket.shape);
      const auto with_timer = [plain, &exchange](Stream& stream) {
        exchange.timer.run(stream, nullptr, [&] { plain(stream); });
      };
      steps[exchange.node] = timed || exchange.hands_over() ? with_timer : plain;
    }
    return steps;
  }

  void upload_typical_step(const Shape& bucket) {
    const Step step = typical_step(graph_, bucket, typical_tokens_);
    buffers_.admit(step);
    buffers_.upload(step, bucket, *stream_);
  }

  [[nodiscard]] const Bucket& bucket_for(const Shape& needed) const {
    return *std::ranges::find_if(buckets_, [&](const Bucket& bucket) { return holds(bucket.shape, needed); });
  }

  const DecoderSetup setup_;
  const Graph graph_;
  int typical_tokens_;
  LoadedGraph loaded_;
  Arena arena_;
  StepBuffers buffers_;
  KvCache cache_;
  Stage compute_;
  std::vector<ExchangeNode> exchanges_;
  std::unique_ptr<kernels::Event> done_;
  std::vector<Bucket> buckets_;
  const Bucket* running_ = nullptr;
  bool timed_ = false;
  bool warm_ = false;
  DrainedStream stream_;  // last, so that it drains before anything that its work uses is destroyed
};

}  // namespace

std::unique_ptr<DecoderEngine> make_decoder_engine(const models::Model& model, kernels::Backend& backend,
                                                   const DecoderSetup& setup, Heartbeat heartbeat) {
  return std::make_unique<PagedEngine>(model, backend, setup, std::move(heartbeat));
}

}  // namespace hpinfer::engine

#include "benchmarks/profiler.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "kernels/op_costs.hpp"
#include "models/graph.hpp"

namespace hpinfer::benchmarks {
namespace {

using namespace kernels;

std::string conv_kind(const Conv& op) {
  return fmt::format("conv {0}x{0}/{1} at {2}, {3} to {4}{5}", op.kernel, op.stride, op.in_size,
                     op.in_channels, op.out_channels, op.residual ? " + residual" : "");
}

std::string kind_of(const Op& op, const std::string& name) {
  return std::visit<std::string>(
      Overloaded{[](const Conv& conv) { return conv_kind(conv); },
                 [](const ImageConv& stem) { return conv_kind(stem.conv); },
                 [](const Linear& linear) {
                   return fmt::format("linear {} to {}", linear.in_features, linear.out_features);
                 },
                 [](const Attention&) { return "attention"; },
                 [](const PagedAttention&) { return "attention"; }, [](const LayerNorm&) { return "norm"; },
                 [](const RmsNorm&) { return "norm"; }, [](const GatedSilu&) { return "gate"; },
                 [](const Route&) { return "route"; }, [](const Experts&) { return "experts"; },
                 [](const Collect&) { return "collect"; }, [&](const auto&) { return name; }},
      op);
}

template <class Kind>
concept OfWidth = requires(Kind op) { op.width; };

double inputs_of(const Op& op) {
  return std::visit<double>(
      Overloaded{[](const ImageConv& stem) { return pixels(stem.conv.in_size) * stem.conv.in_channels; },
                 // A stride beyond the window skips pixels.
                 [](const Conv& conv) {
                   return pixels(std::min(conv.in_size, conv.out_size() * conv.kernel)) * conv.in_channels;
                 },
                 [](const Attention& all) { return 3 * all.heads * all.head_size; },
                 [](const PagedAttention& all) { return (all.heads + 2 * all.kv_heads) * all.head_size; },
                 [](const GatedSilu& gate) { return 2 * gate.width; },
                 [](const OfWidth auto& rowwise) { return rowwise.width; },
                 [&](const auto&) { return op_cost(op).inputs; }},
      op);
}

/// Of an op's weights. Experts are taken to be picked evenly.
double share_read(const Op& op, double rows) {
  const auto* mixture = std::get_if<Experts>(&op);
  if (mixture == nullptr) return 1;
  return 1 - std::pow(1 - static_cast<double>(mixture->top_k) / mixture->all_experts, rows);
}

/// Each input and weight is read once, and each output written once.
double bytes_of(const Op& op, const Formats& formats, double rows, const Load& load) {
  const auto size = [](const Format& format) { return static_cast<double>(size_of(format.type)); };
  if (const auto* checksum = std::get_if<Checksum>(&op)) return rows * 4 * checksum->words_per_row;
  if (const auto* choice = std::get_if<ArgMax>(&op)) return rows * sizeof(float) * choice->tokens;
  const bool residual = std::visit(
      Overloaded{[](const Conv& conv) { return conv.residual; },
                 [](const Linear& linear) { return linear.residual; },
                 [](const Collect& collect) { return collect.residual; }, [](const auto&) { return false; }},
      op);
  const bool looks_up = std::holds_alternative<Embed>(op) || std::holds_alternative<TokenEmbed>(op);
  const double beside_output =
      (residual ? size(formats.residual) : 0) + (formats.wide_copy ? size(formats.wide) : 0);
  double bytes =
      rows * (inputs_of(op) * (std::holds_alternative<ImageConv>(op) ? 1 : size(formats.input)) +
              models::output_bytes(op, {1, 1, 1}, formats.output.type) + op_cost(op).outputs * beside_output);
  if (!looks_up) bytes += models::weight_count(op) * share_read(op, rows) * size(formats.input);
  if (const auto* paged = std::get_if<PagedAttention>(&op))
    bytes += load.cached_tokens * paged->page_elements() / page_tokens * size(formats.cache_type());
  return bytes;
}

double operations_of(const Op& op, double rows, const Load& load) {
  const bool attends = std::holds_alternative<Attention>(op) || std::holds_alternative<PagedAttention>(op);
  return attends ? 4 * load.pairs * op_cost(op).outputs : 2 * rows * op_cost(op).multiply_adds;
}

struct WatchedOp {
  std::shared_ptr<const Op> op;
  Formats formats;
};

/// What fused ops neither write nor read: the tensors between them, and a bottleneck's input a second time.
double bytes_kept_on_chip(const std::vector<WatchedOp>& ops) {
  const auto& [first, formats] = ops.front();
  // The rotation still writes Q, K and V once, and attention reads them.
  if (std::holds_alternative<PagedAttention>(*ops.back().op)) return 0;
  double bytes = ops.size() > 2 ? inputs_of(*first) * size_of(formats.input.type) : 0;
  for (const WatchedOp& inner : std::span(ops).first(ops.size() - 1))
    bytes += 2.0 * models::output_bytes(*inner.op, {1, 1, 1}, inner.formats.output.type);
  return bytes;
}

}  // namespace

struct Profiler::Step {
  std::vector<WatchedOp> ops;  ///< several where they are fused
  Shape shape;
  std::string name;
  std::unique_ptr<Event> begin;
  std::unique_ptr<Event> end;
};

class Profiler::WatchedLayer final : public Layer {
 public:
  WatchedLayer(Profiler& profiler, const Op& op, const Formats& formats)
      : profiler_(profiler),
        watched_{std::make_shared<Op>(op), formats},
        real_(profiler.real_->load(op, formats)) {}

  std::size_t scratch_bytes(const Shape& shape) const override { return real_->scratch_bytes(shape); }
  Launch prepare(const Shape& shape, const Operands& operands, Stream& stream) override {
    profiler_.prepared_ = std::make_shared<Step>(Step{{watched_}, shape});
    return real_->prepare(shape, operands, stream);
  }

  [[nodiscard]] const WatchedOp& watched() const { return watched_; }
  [[nodiscard]] Layer* real() const { return real_.get(); }

 private:
  Profiler& profiler_;
  WatchedOp watched_;
  std::unique_ptr<Layer> real_;
};

Profiler::Profiler(std::unique_ptr<Backend> real)
    : real_(std::move(real)), hold_(real_->load(Hold{0.03}, real_->precisions().front())) {}

Profiler::~Profiler() = default;

std::unique_ptr<Layer> Profiler::load(const Op& op, const Formats& formats) {
  return std::make_unique<WatchedLayer>(*this, op, formats);
}

Launch Profiler::fuse(const Fusion& fusion, Stream& stream) {
  prepared_ = std::make_shared<Step>(Step{{}, fusion.shape});
  Fusion unwrapped = fusion;
  for (FusedOp& op : unwrapped.ops) {
    const auto& layer = dynamic_cast<const WatchedLayer&>(*op.layer);
    prepared_->ops.push_back(layer.watched());
    op.layer = layer.real();
  }
  return real_->fuse(unwrapped, stream);
}

Launch Profiler::named(const std::string& name, Launch step) {
  prepared_->name = name;
  return [this, watched = prepared_, real = real_->named(name, std::move(step))](Stream& stream) {
    if (!profiling_) {
      real(stream);
      return;
    }
    watched->begin = device().make_event();
    watched->end = device().make_event();
    stream.record(*watched->begin);
    real(stream);
    stream.record(*watched->end);
    ran_.push_back(watched);
  };
}

Launch Profiler::combine(std::vector<Launch> steps, Stream& stream) {
  // While a GPU is held, the host gets ahead of it, so that launching is not timed.
  return [this, steps, hold = hold_->prepare({1, 1, 1}, {}, stream),
          whole = real_->combine(steps, stream)](Stream& target) {
    if (!profiling_) {
      whole(target);
      return;
    }
    hold(target);
    for (const Launch& step : steps) step(target);
  };
}

void Profiler::begin() { profiling_ = true; }

nlohmann::json Profiler::end(const Load& load) {
  profiling_ = false;
  nlohmann::json rows;
  for (const auto& step : std::exchange(ran_, {})) {
    const double used = std::min<double>(load.rows, step->shape.rows);
    std::vector<std::string> kinds;
    double operations = 0;
    double bytes = -used * bytes_kept_on_chip(step->ops);
    for (const auto& [op, formats] : step->ops) {
      kinds.push_back(kind_of(*op, step->name));
      operations += operations_of(*op, used, load);
      bytes += bytes_of(*op, formats, used, load);
    }
    rows.push_back({{"name", step->name},
                    {"kind", kinds.size() == 1 ? kinds.front()
                                               : fmt::format("{}, {} fused", kinds.front(), kinds.size())},
                    {"type", name_of(weight_type(step->ops.front().formats.input.type))},
                    {"seconds", step->end->seconds_since(*step->begin)},
                    {"operations", operations},
                    {"bytes", bytes}});
  }
  return rows;
}

}  // namespace hpinfer::benchmarks

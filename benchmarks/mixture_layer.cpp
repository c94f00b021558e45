#include "benchmarks/mixture_layer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <stdexcept>

#include "kernels/conversion.hpp"
#include "kernels/routing.hpp"

namespace hpinfer::benchmarks {
namespace {

using namespace kernels;

Weights seeded_matrix(RandomKey key, int rows, int columns, float deviation) {
  const auto read = [=](std::int64_t first, std::span<float> out) {
    for (float& value : out) value = deviation * random_bell(key, first++);
  };
  return {std::int64_t{rows} * columns,
          read,
          {{key, 0, deviation, 0, static_cast<std::uint32_t>(columns), rows, columns}}};
}

/// Its outputs are as large as its inputs.
Weights projection(RandomKey key, int outputs, int inputs) {
  return seeded_matrix(key, outputs, inputs, 1 / std::sqrt(static_cast<float>(inputs)));
}

std::vector<std::uint32_t> draw_costs(Draw draw, int experts) {
  std::vector<std::uint32_t> costs(experts, 1);
  if (draw == Draw::balanced) return costs;
  for (int rank = 1; rank <= experts; ++rank) costs[rank - 1] = std::lround(16 * std::pow(rank, 1.2));
  std::ranges::shuffle(costs, std::minstd_rand());
  return costs;
}

/// The tensors of one pass. All passes share them.
class LayerTensors {
 public:
  LayerTensors(const MixtureShape& shape, int tokens, DataType precision, DataType wide, Device& device,
               Stream& stream)
      : device_(device) {
    const std::size_t row_bytes = shape.width * size_of(wide);
    std::vector<float> values(std::int64_t{tokens} * shape.width);
    seeded_matrix(random_key(1, "input"), tokens, shape.width, 1).read(0, values);
    std::vector<std::byte> elements(tokens * row_bytes);
    narrow(values, wide, elements.data());
    const std::array<std::int32_t, 2> first_rows{0, tokens};

    auto* const input = take(elements.size());
    auto* const starts = take<std::int32_t>(first_rows.size());
    stream.copy(input, elements.data(), elements.size());
    stream.copy(starts, first_rows.data(), sizeof(first_rows));
    stream.synchronize();
    const Operands shared{.starts = starts,
                          .past = take<std::int32_t>(1),
                          .sample_keys = take<std::uint64_t>(1),
                          .picked = take<std::int16_t>(tokens * shape.top_k),
                          .receipts = take<std::uint64_t>(tokens),
                          .tally = take<ExpertTally>(1)};
    const auto wired = [&](const void* from, const void* residual, std::size_t output_row_bytes) {
      Operands operands = shared;
      operands.input = from;
      operands.residual = residual;
      operands.output = take(tokens * output_row_bytes);
      return operands;
    };
    router = wired(input, nullptr, shape.experts * sizeof(float));
    route = wired(input, router.output, dispatch_row_bytes(shape.width, shape.top_k, precision));
    experts = wired(route.output, nullptr, row_bytes + receipt_columns * size_of(wide));
    collect = wired(experts.output, input, row_bytes);
  }

  Operands router;
  Operands route;
  Operands experts;
  Operands collect;

 private:
  template <class T = std::byte>
  T* take(std::size_t count) {
    return buffers_.emplace_back(device_.allocate(count * sizeof(T))).as<T>();
  }

  Device& device_;
  std::vector<Buffer> buffers_;
};

struct Stage {
  Layer* layer;
  Operands operands;
};

double median_seconds(const Launch& launch, int repeats, Device& device, Stream& stream) {
  std::vector<std::unique_ptr<Event>> marks(repeats + 1);
  std::ranges::generate(marks, [&] { return device.make_event(); });
  // The first launch is not timed. It keeps the device busy while the others are queued.
  for (const auto& mark : marks) {
    launch(stream);
    stream.record(*mark);
  }
  stream.synchronize();
  std::vector<double> seconds(repeats);
  for (int i = 0; i < repeats; ++i) seconds[i] = marks[i + 1]->seconds_since(*marks[i]);
  std::ranges::sort(seconds);
  return seconds[repeats / 2];
}

}  // namespace

MixtureLayer::MixtureLayer(const MixtureShape& shape, DataType precision, Backend& backend)
    : shape_(shape),
      precision_(precision),
      wide_(is_8_bit(precision) ? backend.precisions().front() : precision),
      backend_(backend),
      passes_(backend.device().info().is_gpu() ? 8 : 1),
      collect_(backend.load(Collect{shape.width, true}, wide_)) {
  constexpr std::size_t beyond_any_cache = std::size_t{256} << 20U;
  const std::size_t read_for_one_token = shape.top_k * shape.weights_of_one() * size_of(precision);
  Formats formats(wide_);
  formats.input = precision;
  while (std::ssize(copies_) < passes_ && copies_.size() * read_for_one_token < beyond_any_cache) {
    const RandomKey key = random_key(1, "weights").with(copies_.size());
    Experts op{.width = shape.width,
               .inner_width = shape.inner_width,
               .top_k = shape.top_k,
               .all_experts = shape.experts};
    for (int expert = 0; expert < shape.experts; ++expert)
      op.experts.push_back({projection(key.with(2 * expert), 2 * shape.inner_width, shape.width),
                            projection(key.with(2 * expert + 1), shape.width, shape.inner_width)});
    const Linear router{.in_features = shape.width,
                        .out_features = shape.experts,
                        .weight = projection(key, shape.experts, shape.width),
                        .fp32_output = true};
    copies_.push_back({op, backend.load(router, wide_), backend.load(op, formats)});
  }
}

std::unique_ptr<Layer> MixtureLayer::load_route(Draw draw, int pass) const {
  const Experts& served = copies_[pass % copies_.size()].op;
  Formats formats(wide_);
  formats.output = precision_;
  return backend_.load(Route{.width = shape_.width,
                             .experts = shape_.experts,
                             .top_k = shape_.top_k,
                             .draw_costs = draw_costs(draw, shape_.experts),
                             .draw_key = random_key(1, "draws").with(pass),
                             .mark = [&served](int expert) { return mark_of(served.experts[expert]); }},
                       formats);
}

LayerTiming MixtureLayer::time(Draw draw, int tokens, int repeats) {
  Device& device = backend_.device();
  const auto stream = device.make_stream(Priority::normal);
  const Shape shape{1, tokens, tokens};
  const LayerTensors tensors(shape_, tokens, precision_, wide_, device, *stream);
  std::vector<std::unique_ptr<Layer>> routes;
  std::vector<Stage> stages;
  for (int pass = 0; pass < passes_; ++pass) {
    const Copy& copy = copies_[pass % copies_.size()];
    routes.push_back(load_route(draw, pass));
    stages.insert(stages.end(), {{copy.router.get(), tensors.router},
                                 {routes.back().get(), tensors.route},
                                 {copy.experts.get(), tensors.experts},
                                 {collect_.get(), tensors.collect}});
  }
  std::size_t scratch_bytes = 0;
  for (const Stage& stage : stages)
    scratch_bytes = std::max(scratch_bytes, stage.layer->scratch_bytes(shape));
  const Buffer scratch = device.allocate(scratch_bytes);
  std::vector<Launch> steps;
  for (auto& [layer, operands] : stages) {
    operands.scratch = scratch.data();
    steps.push_back(layer->prepare(shape, operands, *stream));
    steps.back()(*stream);
    stream->synchronize();
  }

  ExpertTally tally;
  stream->copy(tensors.experts.tally, &tally, sizeof(tally));
  stream->synchronize();
  const double seconds = median_seconds(backend_.combine(steps, *stream), repeats, device, *stream);
  stream->copy(&tally, tensors.experts.tally, sizeof(tally));
  stream->synchronize();
  const std::uint32_t runs = passes_ * (repeats + 1);
  const std::uint32_t picks = runs * tokens * shape_.top_k;
  if (tally.picks != picks || tally.wrong_receipts != 0)
    throw std::runtime_error(fmt::format("{} of {} picks were served, and {} rows had wrong receipts",
                                         tally.picks, picks, tally.wrong_receipts));
  return {seconds / passes_, static_cast<double>(tally.experts) / runs};
}

}  // namespace hpinfer::benchmarks

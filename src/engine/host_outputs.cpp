// The answers that the output check expects, and the ranges that 8 bits need: each is one pass over all
// samples, without buckets or a scheduler.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/engine.hpp"
#include "engine/loaded_graph.hpp"
#include "engine/workspace.hpp"
#include "kernels/host/weight_scaling.hpp"
#include "models/decoder.hpp"
#include "models/weight_views.hpp"

namespace hpinfer::engine {
namespace {

using kernels::Shape;
using models::Graph;
using models::Tensor;
using Samples = std::span<const std::vector<std::byte>>;
using Outputs = std::vector<std::vector<float>>;

constexpr int calibration_samples = 4;

struct Host {
  Host(int threads, Heartbeat beat)
      : backend(kernels::open_reference(threads)), stream(backend->device()), heartbeat(std::move(beat)) {}

  [[nodiscard]] kernels::Buffer copy_of(const std::vector<std::int32_t>& values) const {
    kernels::Buffer buffer = backend->device().allocate(values.size() * sizeof(std::int32_t));
    std::ranges::copy(values, buffer.as<std::int32_t>());
    return buffer;
  }

  /// Holds one op's weights at a time.
  void run(const Graph& graph, const Shape& whole, const Wiring& wiring) const {
    using enum kernels::DataType;
    const Graph planned = in_precision(graph, {fp8_weights ? fp8 : fp32, fp32});
    for (Tensor node = 0; node < graph.size(); ++node) {
      const Shape shape = graph[node].shape(whole);
      const kernels::Op& op = graph[node].op;
      const bool rounds = planned[node].formats.input.type == fp8;
      const auto layer = backend->load(rounds ? kernels::host::with_rounded_weights(op, fp8) : op, fp32);
      if (heartbeat) heartbeat();
      const kernels::Buffer scratch = backend->device().allocate(layer->scratch_bytes(shape));
      kernels::Operands operands = wiring(node);
      operands.scratch = scratch.data();
      const kernels::Launch step = layer->prepare(shape, operands, *stream);
      step(*stream);
      stream->synchronize();
      if (observe) observe({static_cast<float*>(operands.output), models::output_elements(op, shape)});
      if (heartbeat) heartbeat();
    }
  }

  std::unique_ptr<kernels::Backend> backend;
  DrainedStream stream;
  Heartbeat heartbeat;
  bool fp8_weights = false;
  std::function<void(std::span<const float> tensor)> observe;  ///< is shown each node's output, in order
};

Outputs split(const float* all, Samples samples, const auto& floats_of) {
  Outputs outputs;
  for (const auto& sample : samples) {
    outputs.emplace_back(all, all + floats_of(sample));
    all += outputs.back().size();
  }
  return outputs;
}

Outputs batch_outputs(const models::Model& model, Samples samples, const Host& host) {
  const Graph graph = model.graph();
  Batch batch;
  for (const auto& sample : samples) {
    batch.pieces.emplace_back(sample);
    batch.sample_bytes.push_back(static_cast<std::uint32_t>(sample.size()));
  }
  const Shape shape = shape_of(batch, graph);
  const Arena arena(graph, shape, host.backend->device());
  BatchBuffers buffers(graph, shape, host.backend->device());
  buffers.upload_requests(batch.pieces, *host.stream);
  buffers.upload_starts(batch.sample_bytes, shape, *host.stream);
  host.run(graph, shape, [&](Tensor node) { return arena.operands(node, buffers.ports()); });
  const Answers answers = buffers.download(*host.stream);
  host.stream->synchronize();
  return split(answers.outputs.data(), samples,
               [&](const auto& sample) { return model.output_floats(sample.size()); });
}

/// Check samples, each as one text of its prompt and all of its forced tokens but the last.
struct ForcedTexts {
  explicit ForcedTexts(Samples check_samples) {
    for (const auto& check_sample : check_samples) {
      const models::TextRequest request(check_sample);
      if (request.forced.empty()) throw std::invalid_argument("only a check sample has logits to check");
      tokens.insert(tokens.end(), request.prompt.begin(), request.prompt.end());
      for (const std::int32_t token : request.forced) {
        checked_ends.push_back(static_cast<int>(tokens.size()));
        tokens.push_back(token);
      }
      tokens.pop_back();
      shape.rows = static_cast<int>(tokens.size());
      shape.longest = std::max(shape.longest, shape.rows - starts.back());
      starts.push_back(shape.rows);
    }
    // The head sees a sample for each checked token. To the ops before it, the extra ones are unused.
    shape.samples = static_cast<int>(checked_ends.size()) - 1;
    starts.resize(checked_ends.size(), shape.rows);
  }

  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> starts{0};
  std::vector<std::int32_t> checked_ends{0};  ///< as `starts` of samples whose last rows are the checked ones
  Shape shape;
};

/// The whole model, but for the rows of the embedding and the head that are not needed, which would take
/// GBs. Its tokens are places in `texts.tokens`, and every sample has `pages` pages.
Graph checking_graph(const models::Decoder& decoder, const ForcedTexts& texts, int pages) {
  Graph graph = decoder.shard_graph({}, texts.shape.samples * pages);
  graph.nodes.resize(graph.answer() + 1);
  for (models::Node& node : graph.nodes) {
    if (auto* attention = std::get_if<kernels::PagedAttention>(&node.op)) attention->pages_per_sample = pages;
    if (auto* embed = std::get_if<kernels::TokenEmbed>(&node.op)) {
      embed->tokens = texts.shape.rows;
      embed->words = models::picked_rows(embed->words, embed->width, texts.tokens);
    }
  }
  auto& head = std::get<kernels::Linear>(graph.nodes.back().op);
  head.weight = models::every_nth_row(head.weight, head.in_features, decoder.checked_logit_stride());
  head.bias = models::every_nth_row(head.bias, 1, decoder.checked_logit_stride());
  head.out_features = static_cast<int>(head.weight.count / head.in_features);
  return graph;
}

Outputs forced_logits(const models::Decoder& decoder, Samples check_samples, const Host& host) {
  const ForcedTexts texts(check_samples);
  const Shape& shape = texts.shape;
  const int pages = models::pages_for(shape.longest);
  const Graph graph = checking_graph(decoder, texts, pages);

  kernels::Device& device = host.backend->device();
  std::vector<std::int32_t> ascending(std::max(shape.rows, shape.samples * pages) + 1);
  std::iota(ascending.begin(), ascending.end(), 0);
  const kernels::Buffer counting = host.copy_of(ascending);
  const kernels::Buffer starts = host.copy_of(texts.starts);
  const kernels::Buffer checked_ends = host.copy_of(texts.checked_ends);
  const kernels::Buffer no_past = device.allocate(shape.samples * sizeof(std::int32_t));
  const kernels::Buffer checksums = device.allocate(shape.samples * sizeof(std::uint64_t));
  const kernels::Buffer logits =
      device.allocate(shape.samples * graph.answer_floats_per_row() * sizeof(float));
  // No layer's keys and values are needed again, so all use one cache.
  const kernels::Buffer cache = device.allocate(sizeof(float) * shape.samples * pages *
                                                graph.first<kernels::PagedAttention>().page_elements());
  const Arena arena(graph, shape, device);
  const Ports ports{.requests = counting.data(),
                    .starts = starts.as<std::int32_t>(),
                    .checksums = checksums.data(),
                    .answer = logits.data(),
                    .sample_starts = counting.as<std::int32_t>(),
                    .past = no_past.as<std::int32_t>(),
                    .pages = counting.as<std::int32_t>()};
  host.run(graph, shape, [&](Tensor node) {
    kernels::Operands operands = arena.operands(node, ports);
    operands.cache = cache.data();
    if (std::holds_alternative<kernels::LastRows>(graph[node].op))
      operands.starts = checked_ends.as<std::int32_t>();
    return operands;
  });
  return split(logits.as<float>(), check_samples, [&](const auto& check_sample) {
    return models::TextRequest(check_sample).forced.size() * graph.answer_floats_per_row();
  });
}

Outputs outputs_on(const Host& host, const models::Model& model, Samples samples) {
  if (samples.empty()) return {};
  const models::Decoder* const decoder = model.decoder();
  return decoder == nullptr ? batch_outputs(model, samples, host) : forced_logits(*decoder, samples, host);
}

}  // namespace

Outputs host_outputs(const models::Model& model, Samples samples, int threads, const Heartbeat& heartbeat,
                     bool fp8_weights) {
  Host host(threads, heartbeat);
  host.fp8_weights = fp8_weights;
  return outputs_on(host, model, samples);
}

std::vector<float> calibrate(const models::Model& model, int threads, const Heartbeat& heartbeat) {
  std::vector<std::vector<std::byte>> samples = model.check_samples();
  // A language model's prompts would take the host minutes.
  for (int index = 0; index < calibration_samples && model.decoder() == nullptr; ++index)
    samples.push_back(model.sample(index));
  std::vector<float> ranges;
  Host host(threads, heartbeat);
  host.observe = [&](std::span<const float> tensor) {
    float& range = ranges.emplace_back(0);
    for (const float value : tensor) range = std::max(range, std::abs(value));
  };
  outputs_on(host, model, samples);
  return ranges;
}

}  // namespace hpinfer::engine

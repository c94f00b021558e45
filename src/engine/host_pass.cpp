#include "engine/host_pass.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/host/weight_scaling.hpp"
#include "models/decoder.hpp"
#include "models/weight_views.hpp"

namespace hpinfer::engine {
namespace {

using kernels::Shape;
using models::Graph;
using models::Tensor;
using Samples = HostPass::Samples;
using Outputs = HostPass::Outputs;

/// `op`, but for the experts that other ranks work out.
kernels::Op own_part(kernels::Op op, models::Share share) {
  if (auto* mixture = std::get_if<kernels::Experts>(&op)) {
    const auto start = [&](int index) { return mixture->all_experts * index / share.count; };
    mixture->first_expert = start(share.index);
    mixture->experts = {mixture->experts.begin() + start(share.index),
                        mixture->experts.begin() + start(share.index + 1)};
  }
  return op;
}

Outputs split(const float* all, Samples samples, const auto& floats_of) {
  Outputs outputs;
  for (const auto& sample : samples) {
    outputs.emplace_back(all, all + floats_of(sample));
    all += outputs.back().size();
  }
  return outputs;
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

}  // namespace

HostPass::HostPass(Setup setup)
    : setup_(std::move(setup)),
      backend_(kernels::open_reference(setup_.threads)),
      stream_(backend_->device()) {
  if (!setup_.heartbeat) setup_.heartbeat = [] {};
}

Outputs HostPass::outputs(const models::Model& model, Samples samples) const {
  if (samples.empty()) return {};
  const models::Decoder* const decoder = model.decoder();
  return decoder == nullptr ? batch_outputs(model, samples) : forced_logits(*decoder, samples);
}

template <class T>
kernels::Buffer HostPass::copy_of(const std::vector<T>& values) const {
  kernels::Buffer buffer = backend_->device().allocate(values.size() * sizeof(T));
  std::ranges::copy(values, buffer.as<T>());
  return buffer;
}

void HostPass::run(const Graph& graph, const Shape& whole, const Wiring& wiring) const {
  using enum kernels::DataType;
  models::Precision precision(setup_.fp8_weights ? fp8 : fp32, fp32);
  if (setup_.fp8_weights) precision.fit = setup_.fit;
  const Graph planned = in_precision(graph, precision);
  for (Tensor node = 0; node < graph.size(); ++node) {
    const Shape shape = graph[node].shape(whole);
    // No tensor in fp8 has channel scales. The other ops stay as the model has them, and so check their fit.
    const bool rounds = planned[node].formats.input.type == fp8;
    const kernels::Op op = own_part((rounds ? planned : graph)[node].op, setup_.shared.share);
    const auto layer = backend_->load(rounds ? kernels::host::with_rounded_weights(op, fp8) : op, fp32);
    setup_.heartbeat();
    const kernels::Buffer scratch = backend_->device().allocate(layer->scratch_bytes(shape));
    kernels::Operands operands = wiring(node);
    operands.scratch = scratch.data();
    const kernels::Launch step = layer->prepare(shape, operands, *stream_);
    step(*stream_);
    stream_->synchronize();
    if (std::holds_alternative<kernels::Experts>(op) && setup_.shared.share.count > 1)
      setup_.shared.sum({static_cast<float*>(operands.output), models::output_elements(op, shape)});
    if (setup_.observe) setup_.observe(graph[node], shape, operands);
    setup_.heartbeat();
  }
}

Outputs HostPass::batch_outputs(const models::Model& model, Samples samples) const {
  const Graph graph = model.graph();
  Batch batch;
  for (const auto& sample : samples) {
    batch.pieces.emplace_back(sample);
    batch.sample_bytes.push_back(static_cast<std::uint32_t>(sample.size()));
  }
  const Shape shape = shape_of(batch, graph);
  const Arena arena(graph, shape, backend_->device());
  BatchBuffers buffers(graph, shape, backend_->device());
  buffers.upload_requests(batch.pieces, *stream_);
  buffers.upload_starts(batch.sample_bytes, shape, *stream_);
  run(graph, shape, [&](Tensor node) { return arena.operands(node, buffers.ports()); });
  const Answers answers = buffers.download(*stream_);
  stream_->synchronize();
  return split(answers.outputs.data(), samples,
               [&](const auto& sample) { return model.output_floats(sample.size()); });
}

Outputs HostPass::forced_logits(const models::Decoder& decoder, Samples check_samples) const {
  const ForcedTexts texts(check_samples);
  const Shape& shape = texts.shape;
  const int pages = models::pages_for(shape.longest);
  const Graph graph = checking_graph(decoder, texts, pages);

  kernels::Device& device = backend_->device();
  std::vector<std::int32_t> ascending(std::max(shape.rows, shape.samples * pages) + 1);
  std::iota(ascending.begin(), ascending.end(), 0);
  const kernels::Buffer counting = copy_of(ascending);
  const kernels::Buffer starts = copy_of(texts.starts);
  const kernels::Buffer checked_ends = copy_of(texts.checked_ends);
  const kernels::Buffer no_past = device.allocate(shape.samples * sizeof(std::int32_t));
  const kernels::Buffer checksums = device.allocate(shape.samples * sizeof(std::uint64_t));
  const kernels::Buffer logits =
      device.allocate(shape.samples * graph.answer_floats_per_row() * sizeof(float));
  // No layer's keys and values are needed again, so all use one cache.
  const kernels::Buffer cache = device.allocate(sizeof(float) * shape.samples * pages *
                                                graph.first<kernels::PagedAttention>().page_elements());
  std::vector<std::uint64_t> keys;
  for (const auto& check_sample : check_samples)
    keys.push_back(models::sample_key(models::TextRequest(check_sample).prompt));
  const kernels::Buffer sample_keys = copy_of(keys);
  const kernels::Buffer picked = device.allocate(shape.rows * picks_per_row(graph) * sizeof(std::int16_t));
  const kernels::Buffer receipts = device.allocate(shape.rows * sizeof(std::uint64_t));
  const kernels::Buffer tallies = device.allocate(decoder.layers() * sizeof(kernels::ExpertTally));
  const Arena arena(graph, shape, device);
  const Ports ports{.requests = counting.data(),
                    .starts = starts.as<std::int32_t>(),
                    .checksums = checksums.data(),
                    .answer = logits.data(),
                    .sample_starts = counting.as<std::int32_t>(),
                    .past = no_past.as<std::int32_t>(),
                    .pages = counting.as<std::int32_t>(),
                    .sample_keys = sample_keys.as<std::uint64_t>(),
                    .picked = picked.as<std::int16_t>(),
                    .receipts = receipts.as<std::uint64_t>(),
                    .tallies = tallies.as<kernels::ExpertTally>()};
  run(graph, shape, [&](Tensor node) {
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

Outputs host_outputs(const models::Model& model, Samples samples, int threads, const Heartbeat& heartbeat,
                     bool fp8_weights, const SharedExperts& shared, const models::Fit& fit) {
  return HostPass({threads, heartbeat, fp8_weights, shared, {}, fit}).outputs(model, samples);
}

}  // namespace hpinfer::engine

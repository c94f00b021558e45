#include "models/language_model.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace hpinfer::models {
namespace {

using kernels::DataType;

constexpr int checked_logits = 1000;

/// Of a graph, by what a step does with them.
struct WeightCounts {
  explicit WeightCounts(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!std::holds_alternative<kernels::TokenEmbed>(node.op)) bytes_read += weight_bytes(node);
      if (const auto* linear = std::get_if<kernels::Linear>(&node.op))
        (node.one_row_a_sample ? per_sample : per_row) += static_cast<double>(linear->weight.count);
    }
  }

  std::size_t bytes_read = 0;
  double per_row = 0;  ///< multiplied
  double per_sample = 0;
};

// NOLINTNEXTLINE(misc-multiple-inheritance): both are interfaces
class LanguageModel final : public Model, public Decoder {
 public:
  LanguageModel(const DecoderConfig& config, const TextWorkload& workload, const TestSettings& settings,
                std::optional<Checkpoint> checkpoint)
      : config_(config),
        workload_(workload),
        requests_(workload, settings, config.vocabulary, config.context, checkpoint.has_value()),
        source_(settings.seed, std::move(checkpoint)),
        whole_(decoder_graph(config, {}, room(1), source_)) {}

  [[nodiscard]] std::string weights_origin() const override { return source_.origin(); }
  [[nodiscard]] std::int64_t parameters() const override { return source_.parameters(); }
  [[nodiscard]] double latency_bound_ms() const override {
    const load::Bounds& server = workload_.server;
    return server.latency_ms ? *server.latency_ms
                             : *server.ttft_ms + *server.tpot_ms * (typical_output_tokens() - 1);
  }
  [[nodiscard]] std::size_t max_input_bytes() const override { return requests_.max_bytes(); }
  [[nodiscard]] std::size_t output_floats(std::size_t /*input_bytes*/) const override {
    return requests_.forced_tokens() * ((config_.vocabulary - 1) / checked_logit_stride() + 1);
  }
  [[nodiscard]] double flops(std::size_t input_bytes) const override {
    const int prompt = static_cast<int>(input_bytes / sizeof(std::int32_t)) - TextRequest::header_words;
    return request_flops(prompt, typical_output_tokens());
  }
  [[nodiscard]] std::vector<std::byte> sample(int index) const override { return requests_.sample(index); }
  [[nodiscard]] std::vector<std::vector<std::byte>> check_samples() const override {
    std::vector<std::vector<std::byte>> texts(check_sample_count);
    for (int index = 0; index < check_sample_count; ++index) texts[index] = requests_.check_sample(index);
    return texts;
  }
  [[nodiscard]] Graph graph() const override { return shard_graph({}, pages_per_sample()); }
  [[nodiscard]] const Decoder* decoder() const override { return this; }

  [[nodiscard]] Graph shard_graph(Shard shard, int cache_pages) const override {
    if (!divides(shard.count) || shard.index < 0 || shard.index >= shard.count)
      throw std::invalid_argument(fmt::format("the model has no shard {} of {}", shard.index, shard.count));
    WeightSource source = source_;
    return decoder_graph(config_, shard, room(cache_pages), source);
  }
  [[nodiscard]] std::optional<load::Bounds> bounds(bool interactive) const override {
    return interactive ? workload_.interactive : workload_.server;
  }
  [[nodiscard]] std::vector<int> splits() const override {
    std::vector<int> counts;
    for (int count = 1; count <= config_.kv_heads; ++count) {
      if (divides(count)) counts.push_back(count);
    }
    return counts;
  }
  [[nodiscard]] int longest_request_tokens() const override {
    return requests_.longest_prompt() + requests_.longest_output();
  }
  [[nodiscard]] int typical_request_tokens() const override {
    return requests_.typical_prompt() + requests_.typical_output();
  }
  [[nodiscard]] int typical_output_tokens() const override { return requests_.typical_output(); }

  [[nodiscard]] double flops(int past, int rows, bool sampled) const override {
    // Each token meets the keys and then the values of those up to itself.
    const double pairs = rows * (past + (rows + 1) / 2.0);
    const double attention = 2 * pairs * config_.layers * config_.heads * config_.head_size;
    return 2 * (rows * whole_.per_row + attention + (sampled ? whole_.per_sample : 0));
  }
  [[nodiscard]] double request_flops(int prompt, int output_tokens) const override {
    // Every token but the last is fed back, and the head runs once for each.
    return flops(0, prompt + output_tokens - 1, false) + output_tokens * flops(0, 0, true);
  }
  /// Asked for after every step, so it is worked out once.
  [[nodiscard]] std::size_t step_weight_bytes(const Precision& precision, int shards) const override {
    const std::scoped_lock lock(mutex_);
    std::size_t& bytes = step_weights_[{precision.products, precision.wide, shards}];
    if (bytes == 0) bytes = WeightCounts(in_precision(shard_graph({0, shards}, 1), precision)).bytes_read;
    return bytes;
  }
  [[nodiscard]] std::size_t cache_token_bytes(const Precision& precision, int shards) const override {
    return 2 * size_of(precision.wide) * config_.layers * (config_.kv_heads / shards) * config_.head_size;
  }
  /// Odd, so that the checked tokens fall on every place in a kernel's tile.
  [[nodiscard]] int checked_logit_stride() const override {
    return config_.vocabulary / checked_logits / 2 * 2 + 1;
  }

 private:
  [[nodiscard]] bool divides(int count) const {
    return count == 1 || (count > 1 && config_.kv_heads % count == 0 && config_.inner_width % count == 0 &&
                          config_.vocabulary >= count * vocabulary_block);
  }
  [[nodiscard]] int pages_per_sample() const { return pages_for(longest_request_tokens()); }
  [[nodiscard]] DecoderRoom room(int cache_pages) const {
    return {requests_.typical_prompt(), requests_.longest_prompt(), pages_per_sample(), cache_pages};
  }

  DecoderConfig config_;
  TextWorkload workload_;
  TextRequests requests_;
  WeightSource source_;
  WeightCounts whole_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<DataType, DataType, int>, std::size_t> step_weights_;
};

}  // namespace

std::unique_ptr<Model> make_language_model(const DecoderConfig& config, const TextWorkload& workload,
                                           const TestSettings& settings,
                                           std::optional<Checkpoint> checkpoint) {
  return std::make_unique<LanguageModel>(config, workload, settings, std::move(checkpoint));
}

}  // namespace hpinfer::models

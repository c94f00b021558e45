#include "models/language_model.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "kernels/op_costs.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

constexpr int checked_logits = 1000;

/// The multiply-adds of a graph's products with weights.
struct Products {
  explicit Products(const Graph& graph) {
    for (const Node& node : graph.nodes)
      (node.one_row_a_sample ? per_sample : per_row) += static_cast<double>(op_cost(node.op).multiply_adds);
  }

  double per_row = 0;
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
        routing_(
            settings.routing.value_or(checkpoint ? records::Routing::model : records::Routing::balanced)),
        source_(settings.seed, std::move(checkpoint)),
        whole_(decoder_graph(config, routing_, {}, room(1), source_)) {
    const int longest = requests_.longest_request();
    if (longest <= config.sliding_window.value_or(longest)) return;
    throw InputError(
        fmt::format("{} has a sliding_window of {} tokens, which is not supported for requests of up to {}; "
                    "set input_tokens "
                    "and output_tokens so that they fit inside it",
                    settings.model, *config.sliding_window, longest));
  }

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

  [[nodiscard]] std::optional<Mixture> mixture() const override {
    if (config_.experts == 0) return std::nullopt;
    return Mixture{config_.experts, config_.top_k, routing_};
  }
  [[nodiscard]] int layers() const override { return config_.layers; }
  [[nodiscard]] Graph shard_graph(const ParallelLayout& layout, int cache_pages) const override {
    const bool shares_experts = std::max(config_.experts, 1) % layout.expert.count == 0;
    if (!divides(layout.tensor.count) || !shares_experts || layout.stage.count > config_.layers ||
        layout.at(layout.place() % layout.ranks()) != layout) {
      throw std::invalid_argument(fmt::format("the model has no part {} of {} x {} x {}", layout.place(),
                                              layout.tensor.count, layout.expert.count, layout.stage.count));
    }
    WeightSource source = source_;
    return decoder_graph(config_, routing_, layout, room(cache_pages), source);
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
  [[nodiscard]] int longest_request_tokens() const override { return requests_.longest_request(); }
  [[nodiscard]] int typical_request_tokens() const override {
    return requests_.typical_prompt() + requests_.typical_output();
  }
  [[nodiscard]] int typical_output_tokens() const override { return requests_.typical_output(); }
  [[nodiscard]] std::vector<std::byte> request(std::int64_t index, load::Lengths lengths) const override {
    return requests_.sample(index, lengths);
  }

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
  [[nodiscard]] StepReads step_reads(const Precision& precision,
                                     const ParallelLayout& layout) const override {
    StepReads reads;
    const Graph graph = in_precision(shard_graph(layout, 1), precision);
    for (const Node& node : graph.nodes) {
      if (const auto* attention = std::get_if<kernels::PagedAttention>(&node.op))
        reads.cached_token +=
            size_of(node.formats.cache_type()) * attention->page_elements() / kernels::page_tokens;
      if (const auto* experts = std::get_if<kernels::Experts>(&node.op)) {
        reads.expert = weight_bytes(node) / experts->experts.size();
      } else if (!std::holds_alternative<kernels::TokenEmbed>(node.op)) {
        reads.weights += weight_bytes(node);
      }
    }
    return reads;
  }
  /// Odd, so that the checked tokens fall on every place in a kernel's tile.
  [[nodiscard]] int checked_logit_stride() const override {
    return config_.vocabulary / checked_logits / 2 * 2 + 1;
  }

 private:
  [[nodiscard]] bool divides(int count) const {
    const int step = config_.experts > 0 ? expert_width_step : 1;
    return count == 1 ||
           (count > 1 && config_.kv_heads % count == 0 && config_.inner_width % (count * step) == 0 &&
            config_.vocabulary >= count * vocabulary_block);
  }
  [[nodiscard]] int pages_per_sample() const { return pages_for(longest_request_tokens()); }
  [[nodiscard]] DecoderRoom room(int cache_pages) const {
    return {requests_.typical_prompt(), requests_.longest_prompt(), pages_per_sample(), cache_pages};
  }

  DecoderConfig config_;
  TextWorkload workload_;
  TextRequests requests_;
  records::Routing routing_;
  WeightSource source_;
  Products whole_;
};

}  // namespace

std::unique_ptr<Model> make_language_model(const DecoderConfig& config, const TextWorkload& workload,
                                           const TestSettings& settings,
                                           std::optional<Checkpoint> checkpoint) {
  return std::make_unique<LanguageModel>(config, workload, settings, std::move(checkpoint));
}

}  // namespace hpinfer::models

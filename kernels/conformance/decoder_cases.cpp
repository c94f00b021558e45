#include <limits>
#include <numeric>

#include "kernels/conformance/draws.hpp"

namespace hpinfer::kernels::conformance {
namespace {

/// One step of a run of attention: its bucket, and the rows that some sequences add.
struct Turn {
  struct Part {
    int sequence;
    int rows;
  };
  Shape shape;
  std::vector<Part> parts;
};

struct Script {
  int sequences;
  int pages_per_sample;
  std::vector<Turn> turns;
};

/// Prefill; decode beside a one-token prompt, a second chunk and a whole page; decode onto new pages;
/// decode in a prefill bucket; and one row alone.
const Script mixed{4,
                   4,
                   {{{3, 56, 40}, {{0, 15}, {1, 37}}},
                    {{5, 40, 32}, {{0, 1}, {2, 1}, {1, 20}, {3, 16}}},
                    {{6, 6, 1}, {{3, 1}, {0, 1}, {1, 1}, {2, 1}}},
                    {{2, 16, 16}, {{2, 1}, {3, 1}}},
                    {{1, 1, 1}, {{1, 1}}}}};

const Script long_context{2,
                          20,
                          {{{1, 150, 150}, {{0, 150}}},
                           {{2, 144, 144}, {{1, 3}, {0, 138}}},
                           {{2, 2, 1}, {{1, 1}, {0, 1}}},
                           {{1, 1, 1}, {{0, 1}}}}};

/// A rank without requests still takes steps, which must leave the cache as it is.
const Script with_idle_steps{
    2,
    2,
    {{{2, 24, 20}, {{0, 3}, {1, 19}}}, {{2, 2, 1}, {}}, {{2, 16, 16}, {}}, {{2, 2, 1}, {{1, 1}, {0, 1}}}}};

/// Samples of one row each.
OpCase decoding(std::string name, Op op, int used, int samples, std::size_t outputs_per_row) {
  OpCase made{.name = std::move(name),
              .op = std::move(op),
              .shape = {samples, samples, 1},
              .outputs_per_row = outputs_per_row};
  for (int sample = 0; sample <= samples; ++sample) made.starts.push_back(std::min(sample, used));
  return made;
}

Rotary rotary(int pairs, bool interleaved) {
  Rotary made{.interleaved = interleaved};
  for (int pair = 0; pair < pairs; ++pair)
    made.frequencies.push_back(std::pow(1000.0F, -static_cast<float>(pair) / static_cast<float>(pairs)));
  return made;
}

class DecoderCaseMaker : Draws {
 public:
  using Draws::Draws;

  OpCase linear(std::string name, int samples, Linear op) {
    op.weight = weights(op.out_features * op.in_features, 1 / std::sqrt(static_cast<float>(op.in_features)));
    if (op.activation == Activation::gelu) op.bias = weights(op.out_features, 0.5F);
    OpCase made = decoding(std::move(name), op, std::max(1, samples - 1), samples, op.out_features);
    made.input = rows(made, op.in_features);
    if (op.residual) made.residual = rows(made, op.out_features);
    if (op.activation == Activation::gelu) made.leeway = 1e-3;
    if (op.fp32_output) made.output = Output::fp32;
    return made;
  }

  OpCase token_embed(std::string name, int first, int count, int width) {
    OpCase made = text(std::move(name), TokenEmbed{first, count, width, weights(count * width, 1)}, width);
    using Limits = std::numeric_limits<std::int32_t>;
    std::vector<std::int32_t> tokens{first - 1,     first,         first + count - 1,
                                     first + count, Limits::min(), Limits::max()};
    while (std::cmp_less(tokens.size(), made.shape.rows)) tokens.push_back(below(first + count + 20));
    made.raw_input = raw_bytes(tokens);
    return made;
  }

  OpCase rms_norm(std::string name, int width, float epsilon) {
    OpCase made = decoding(std::move(name), RmsNorm{width, epsilon, weights(width, 0.25F, 1)}, 10, 11, width);
    made.input = rows(made, width, 0.5F);
    return made;
  }

  OpCase gated_silu(std::string name, int width) {
    OpCase made = decoding(std::move(name), GatedSilu{width}, 18, 19, width);
    made.input = rows(made, 2 * width);
    // Gates whose exponentials overflow.
    made.input[0] = -128;
    made.input[1] = 128;
    made.input[width + 1] = 0x1p-7F;
    return made;
  }

  OpCase last_rows(std::string name, int width) {
    OpCase made = text(std::move(name), LastRows{width}, width);
    made.input = rows(made, width);
    made.output = Output::row_per_sample;
    return made;
  }

  OpCase arg_max(std::string name, ArgMax op) {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    constexpr float infinity = std::numeric_limits<float>::infinity();
    OpCase made = decoding(std::move(name), op, 8, 9, 0);
    std::vector<float> logits = values(made.shape.rows * op.tokens, 1, -4);
    const auto row = [&](int index) { return std::span(logits).subspan(index * op.tokens, op.tokens); };
    row(1).back() = 2;
    for (int token = op.tokens / 3; token < op.tokens; token += 7) row(2)[token] = 2;
    std::ranges::fill(row(3), -1);
    for (int token = 0; token < op.tokens; token += 2) row(4)[token] = nan;
    std::ranges::fill(row(5), nan);
    std::ranges::fill(row(6), -infinity);
    row(7)[op.tokens / 2] = row(7).back() = infinity;
    made.raw_input = raw_bytes(logits);
    made.output = Output::checksums;
    return made;
  }

  OpCase scan(std::string name, Scan op) {
    OpCase made = decoding(std::move(name), op, 1, 1, 0);
    made.raw_input = bytes(op.bytes);
    made.output = Output::checksums;
    return made;
  }

  OpCase copy(std::string name, Copy op) {
    OpCase made = exact_words(std::move(name), op, op.bytes / 8);
    made.raw_input = bytes(op.bytes);
    return made;
  }

  /// Of whole numbers, whose sums are exact in fp64 and in nothing less.
  OpCase double_product(std::string name, DoubleProduct op) {
    OpCase made = exact_words(std::move(name), op, op.order * op.order);
    std::vector<double> factors(2 * op.order * op.order);
    for (double& value : factors) value = static_cast<double>(below(1U << 21U)) - 0x1p20;
    made.raw_input = raw_bytes(factors);
    return made;
  }

  OpCase checksum_behind_past(std::string name) {
    OpCase made = text(std::move(name), Checksum{1}, 0);
    made.raw_input = bytes(made.shape.rows * 4);
    made.past = {0, 2047, 5, 16, 300, 0};
    made.output = Output::checksums;
    return made;
  }

  OpCase paged_attention(const std::string& name, PagedAttention op, const Script& script) {
    op.scale = 1.5F / std::sqrt(static_cast<float>(op.head_size));
    op.pages_per_sample = script.pages_per_sample;
    op.cache_pages = script.sequences * script.pages_per_sample;
    const std::vector<std::int32_t> pages = shuffled(op.cache_pages);
    std::vector<int> cached(script.sequences);
    std::vector<OpCase> steps;
    steps.reserve(script.turns.size());
    for (const Turn& turn : script.turns) steps.push_back(attention_step(name, op, turn, pages, cached));
    OpCase made = steps.front();
    made.later.assign(steps.begin() + 1, steps.end());
    made.cache = values(op.cache_pages * op.page_elements(), 8);
    return made;
  }

  /// The heads of Q and K differ in size, so that each needs a norm of its own.
  OpCase normed_attention(const std::string& name, PagedAttention op) {
    op.head_norm = {0.125F, weights(op.head_size, 0.25F, 1), weights(op.head_size, 0.25F, 1)};
    OpCase made = paged_attention(name, op, with_idle_steps);
    const auto vary = [&](OpCase& step) {
      for (std::size_t i = 0; i < step.input.size(); ++i) {
        const int head = i / op.head_size % (op.heads + 2 * op.kv_heads);
        if (head < op.heads + op.kv_heads) step.input[i] = std::ldexp(step.input[i], 2 - head % 3 * 2);
      }
    };
    vary(made);
    std::ranges::for_each(made.later, vary);
    return made;
  }

 private:
  /// Each 8 bytes of the output pass for a sample's checksum.
  static OpCase exact_words(std::string name, Op op, int words) {
    OpCase made{.name = std::move(name),
                .op = std::move(op),
                .shape = {words, words, 1},
                .starts = std::vector<std::int32_t>(words + 1),
                .output = Output::checksums};
    std::iota(made.starts.begin(), made.starts.end(), 0);
    return made;
  }

  std::vector<std::int32_t> shuffled(int count) {
    std::vector<std::int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < count; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  /// Unused samples point at the pages of sequence 1, which every script reads last or nearly so.
  OpCase attention_step(const std::string& name, const PagedAttention& op, const Turn& turn,
                        const std::vector<std::int32_t>& pages, std::vector<int>& cached) {
    OpCase made{.name = name, .op = op, .shape = turn.shape, .starts = {0}};
    std::vector<Turn::Part> parts = turn.parts;
    parts.resize(turn.shape.samples, {.sequence = 1, .rows = 0});
    for (const Turn::Part& part : parts) {
      made.starts.push_back(made.starts.back() + part.rows);
      made.past.push_back(part.rows > 0 ? cached[part.sequence] : 0);
      cached[part.sequence] += part.rows;
      const auto first = pages.begin() + part.sequence * op.pages_per_sample;
      made.pages.insert(made.pages.end(), first, first + op.pages_per_sample);
    }
    made.input = rows(made, (op.heads + 2 * op.kv_heads) * op.head_size);
    made.outputs_per_row = op.heads * op.head_size;
    return made;
  }
};

}  // namespace

std::vector<OpCase> decoder_cases(DataType precision) {
  using enum Activation;
  DecoderCaseMaker make(precision);
  // A PagedAttention starts with its heads, KV heads and head size.
  return {
      make.linear("linear without bias, 1 row", 1, {576, 192}),
      make.linear("linear + residual, 4 rows", 4, {1088, 120, {}, {}, true}),
      make.linear("linear + bias + gelu, 7 rows", 7, {160, 256, {}, {}, false, gelu}),
      make.linear("linear + residual, 3 deep rows", 3, {2320, 48, {}, {}, true}),
      make.linear("linear without bias, 10 rows", 10, {96, 128}),
      make.linear("linear without bias, 2 rows, depth 72", 2, {72, 128}),
      make.linear("linear without bias, 16 rows", 16, {128, 200}),
      make.linear("linear head, 1 row, 1003 outputs", 1, {64, 1003, {}, {}, false, none, true}),
      make.token_embed("token embed", 101, 77, 72),
      make.rms_norm("rms norm, width 4096", 4096, 1e-5F),
      make.rms_norm("rms norm, width 72, large epsilon", 72, 0.5F),
      make.gated_silu("gated silu", 1376),
      make.paged_attention("paged attention, head size 32, groups of 8", {8, 1, 32, 0, rotary(16, false)},
                           mixed),
      make.paged_attention("paged attention, head size 64, partial rotary", {6, 2, 64, 0, rotary(8, false)},
                           mixed),
      make.paged_attention("paged attention, head size 128", {4, 1, 128, 0, rotary(64, false)}, mixed),
      make.paged_attention("paged attention, head size 256, interleaved", {2, 2, 256, 0, rotary(32, true)},
                           mixed),
      make.paged_attention("paged attention, long context", {2, 1, 32, 0, rotary(16, true)}, long_context),
      make.paged_attention("paged attention, groups of 7, idle steps", {14, 2, 64, 0, rotary(32, false)},
                           with_idle_steps),
      make.normed_attention("paged attention, groups of 16, head norm", {16, 1, 128, 0, rotary(64, false)}),
      make.normed_attention("paged attention, head norm, partial rotary", {4, 2, 32, 0, rotary(8, true)}),
      make.last_rows("last rows", 136),
      make.arg_max("arg max of 5003", {16032, 5003}),
      make.arg_max("arg max of 29", {0, 29}),
      make.scan("scan", {37 * 4096}),
      make.copy("copy", {4104}),
      make.double_product("fp64 product", {40}),
      make.checksum_behind_past("checksum of tokens behind a past"),
  };
}

}  // namespace hpinfer::kernels::conformance

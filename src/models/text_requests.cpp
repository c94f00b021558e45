#include "models/text_requests.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <stdexcept>

#include "inputs/text_lines.hpp"
#include "records/errors.hpp"

namespace hpinfer::models {
namespace {

using kernels::random_key;

/// The last checked token is then the first of a new page.
constexpr int check_prompt_tokens = 4 * kernels::page_tokens + 2 - TextRequests::checked_tokens;
constexpr int phrase_tokens = 11;
constexpr int least_output = 2;  ///< with fewer there is no time per token

double mean_of(const Deciles& lengths) {
  const double sum = std::accumulate(lengths.begin(), lengths.end(), 0.0);
  return (sum - (lengths.front() + lengths.back()) / 2.0) / (lengths.size() - 1);
}

/// Scaled down, if need be, to end at `most`, which is no less than `least`.
Deciles shrunk(Deciles lengths, int least, int most) {
  const int longest = lengths.back();
  for (int& length : lengths) length = std::max(least, length * std::min(most, longest) / longest);
  return lengths;
}

Deciles evenly_over(inputs::LengthRange range) {
  Deciles lengths{};
  const auto steps = std::ssize(lengths) - 1;
  for (int decile = 0; decile <= steps; ++decile)
    lengths.at(decile) =
        range.least +
        static_cast<int>(std::lround(1.0 * (range.most - range.least) * decile / static_cast<double>(steps)));
  return lengths;
}

Deciles deciles_of(std::vector<int> lengths) {
  std::ranges::sort(lengths);
  Deciles deciles{};
  for (std::size_t decile = 0; decile < deciles.size(); ++decile)
    deciles.at(decile) = lengths[decile * (lengths.size() - 1) / (deciles.size() - 1)];
  return deciles;
}

}  // namespace

inputs::LengthLimits length_limits(const TestSettings& settings) {
  const auto range = [](std::optional<int> low, std::optional<int> high) {
    return low ? inputs::LengthRange{*low, high.value_or(*low)} : inputs::LengthRange{};
  };
  return {range(settings.input_tokens, settings.most_input_tokens),
          range(settings.output_tokens, settings.most_output_tokens)};
}

TextRequest::TextRequest(std::span<const std::byte> bytes) {
  const std::span words(reinterpret_cast<const std::int32_t*>(bytes.data()),
                        bytes.size() / sizeof(std::int32_t));
  if (words.size_bytes() != bytes.size() || words.size() <= header_words || words[0] < 1 || words[1] < 0 ||
      words[1] > words[0] || words[1] >= std::ssize(words) - header_words) {
    throw std::runtime_error(fmt::format("these {} bytes are no request for a language model", bytes.size()));
  }
  output_tokens = words[0];
  forced = words.subspan(header_words, words[1]);
  prompt = words.subspan(header_words + forced.size());
}

TextRequests::TextRequests(const TextWorkload& workload, const TestSettings& settings, int vocabulary,
                           int context, bool trained)
    : seed_(settings.seed),
      vocabulary_(vocabulary),
      trained_(trained),
      has_users_lengths_(settings.has_users_lengths()) {
  if (take_lengths_of_trace(settings, context)) return;
  const inputs::LengthLimits limits = length_limits(settings);
  // The longest of each, where they are given.
  const auto input = settings.input_tokens ? std::optional(limits.input.most) : std::nullopt;
  const auto output = settings.output_tokens ? std::optional(limits.output.most) : std::nullopt;
  if (input.value_or(1) < 1 || output.value_or(1) < 1)
    throw InputError("input_tokens and output_tokens must be 1 or more");
  if (input.value_or(1) > context - output.value_or(least_output)) {
    throw InputError(fmt::format("{} has a context of {} tokens, too few for {} in and {} out",
                                 settings.model, context, input.value_or(1), output.value_or(least_output)));
  }
  const int fair_output =
      context * workload.output.back() / (workload.prompt.back() + workload.output.back());
  const int output_room = input ? context - *input : std::max(least_output, fair_output);
  output_ = output ? evenly_over(limits.output) : shrunk(workload.output, least_output, output_room);
  prompt_ = input ? evenly_over(limits.input) : shrunk(workload.prompt, 1, context - output_.back());
  if (!settings.inputs.empty() && !settings.protocol) take_lengths_of(settings, workload.output, context);
}

bool TextRequests::take_lengths_of_trace(const TestSettings& settings, int context) {
  if (!settings.replays_trace() || !settings.inputs.empty()) return false;
  const inputs::TraceSummary& trace = inputs::summary_of_trace(settings.arrivals, length_limits(settings));
  if (!trace.has_lengths) return false;
  if (trace.longest_request > context) {
    const int output = std::min(trace.longest_output, context / 4);
    throw InputError(
        fmt::format("{}:{}: this request has {} tokens, and {} has a context of {}. To cut the longer ones, "
                    "give ranges, as in "
                    "--input-tokens 1-{} --output-tokens 1-{}",
                    settings.arrivals, trace.longest_line, trace.longest_request, settings.model, context,
                    context - output, output));
  }
  prompt_ = fixed_length(static_cast<int>(trace.mean_input));
  output_ = fixed_length(static_cast<int>(trace.mean_output));
  longest_traced_prompt_ = trace.longest_input;
  longest_traced_request_ = trace.longest_request;
  return true;
}

void TextRequests::take_lengths_of(const TestSettings& settings, const Deciles& own_output, int context) {
  const inputs::TextLines& lines = inputs::text_lines_of(settings.inputs);
  std::vector<int> prompts;
  std::vector<int> outputs;
  for (const inputs::TextSample& line : lines.samples) {
    prompts.push_back(static_cast<int>(line.tokens.size()));
    if (line.output_tokens) outputs.push_back(*line.output_tokens);
  }
  prompt_ = deciles_of(prompts);
  const Deciles seeded = shrunk(own_output, least_output, std::max(least_output, context - prompt_.back()));
  for (std::size_t line = outputs.size(); line < prompts.size(); ++line)
    outputs.push_back(
        seeded_length(seeded, random_key(seed_, "output length"), static_cast<int>(line), silver_step));
  if (!settings.output_tokens) output_ = deciles_of(outputs);
  if (output_.back() >= context) {
    throw InputError(fmt::format("{} has a context of {} tokens, too few for {} out", settings.model, context,
                                 output_.back()));
  }
  lines.require_tokens(vocabulary_, context - output_.back());
}

std::vector<std::byte> TextRequests::request(kernels::RandomKey key, int prompt, int output,
                                             int forced) const {
  std::vector<std::byte> bytes = random_tokens(key, TextRequest::header_words + forced + prompt, vocabulary_);
  const std::array<std::int32_t, TextRequest::header_words> header{output, forced};
  std::memcpy(bytes.data(), header.data(), sizeof header);
  return bytes;
}

std::vector<std::byte> TextRequests::sample(int index) const {
  return request(random_key(seed_, "text").with(index),
                 seeded_length(prompt_, random_key(seed_, "length"), index, golden_step),
                 seeded_length(output_, random_key(seed_, "output length"), index, silver_step), 0);
}

std::vector<std::byte> TextRequests::sample(std::int64_t index, load::Lengths lengths) const {
  return request(random_key(seed_, "traced text").with(index), lengths.input_tokens, lengths.output_tokens,
                 0);
}

std::vector<std::byte> TextRequests::check_sample(int index) const {
  const int forced = forced_tokens();
  // Where it counts as a request, it does the work of one.
  const int output = has_users_lengths_ ? forced : typical_output();
  std::vector<std::byte> bytes =
      request(random_key(seed_, "probe").with(index), check_sample_prompt(), output, forced);
  if (!trained_) return bytes;
  // A trained model gives much the same logits after any noise, and the check's rounding is measured against
  // their spread. A phrase that repeats makes it sure of the next token, and so sets the check samples apart.
  constexpr std::ptrdiff_t word = sizeof(std::int32_t);
  const auto text = std::span(bytes).subspan(TextRequest::header_words * word);
  for (std::size_t byte = phrase_tokens * word; byte < text.size(); ++byte)
    text[byte] = text[byte - phrase_tokens * word];
  std::ranges::rotate(text, text.end() - forced * word);
  return bytes;
}

std::size_t TextRequests::max_bytes() const {
  return sizeof(std::int32_t) *
         (TextRequest::header_words + std::max(longest_prompt(), check_sample_prompt() + forced_tokens()));
}

int TextRequests::longest_request() const {
  return std::max(
      {prompt_.back() + output_.back(), longest_traced_request_, check_sample_prompt() + forced_tokens()});
}

int TextRequests::typical_prompt() const {
  const double checks_share = has_users_lengths_ ? 0 : 1.0 / check_interval;
  return static_cast<int>(std::lround(std::lerp(mean_of(prompt_), check_sample_prompt(), checks_share)));
}

int TextRequests::typical_output() const { return static_cast<int>(std::lround(mean_of(output_))); }
int TextRequests::forced_tokens() const { return std::min(checked_tokens, typical_output()); }
int TextRequests::check_sample_prompt() const { return std::min(check_prompt_tokens, longest_prompt()); }

}  // namespace hpinfer::models

// The reference backend against each op's formula, one output at a time in double precision.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <numbers>
#include <numeric>

#include "kernels/checksum.hpp"
#include "kernels/conformance/case_run.hpp"
#include "kernels/conformance/cases.hpp"
#include "kernels/host/precision.hpp"

namespace hpinfer::kernels::conformance {
namespace {

/// The output at a row and a column.
using Formula = std::function<double(int row, int column)>;

double finish(const OpCase& given, double sum, Activation activation, int row, int column) {
  if (!given.residual.empty()) sum += given.residual[row * given.outputs_per_row + column];
  if (activation == Activation::gelu) return sum * std::erfc(-sum / std::numbers::sqrt2) / 2;
  return activation == Activation::relu ? std::max(sum, 0.0) : sum;
}

Formula convolution(const OpCase& given, const Conv& op, const std::vector<double>& input) {
  return [&given, &op, input, weight = read_weights(op.weight), bias = read_weights(op.bias)](int image,
                                                                                              int column) {
    const int out = column % op.out_channels;
    const int pixel = column / op.out_channels;
    double sum = bias[out];
    for (int tap = 0; tap < op.kernel * op.kernel; ++tap) {
      const int y = pixel / op.out_size() * op.stride + tap / op.kernel - op.padding;
      const int x = pixel % op.out_size() * op.stride + tap % op.kernel - op.padding;
      if (std::min(x, y) < 0 || std::max(x, y) >= op.in_size) continue;
      for (int in = 0; in < op.in_channels; ++in)
        sum += input[((image * op.in_size + y) * op.in_size + x) * op.in_channels + in] *
               weight[(out * op.kernel * op.kernel + tap) * op.in_channels + in];
    }
    return finish(given, sum, op.activation, image, column);
  };
}

Formula formula(const OpCase& given, const Conv& op) {
  return convolution(given, op, {given.input.begin(), given.input.end()});
}

Formula formula(const OpCase& given, const ImageConv& op) {
  std::vector<double> input(given.raw_input.size());
  for (std::size_t i = 0; i < input.size(); ++i)
    input[i] = (std::to_integer<int>(given.raw_input[i]) / 255.0 - op.mean[i % 3]) / op.deviation[i % 3];
  return convolution(given, op.conv, input);
}

Formula formula(const OpCase& given, const MaxPool& op) {
  return [&](int image, int column) {
    const int pixel = column / op.channels;
    double largest = -1e30;
    for (int at = 0; at < op.in_size * op.in_size; ++at)
      if (std::abs(at / op.in_size - pixel / op.out_size() * 2) <= 1 &&
          std::abs(at % op.in_size - pixel % op.out_size() * 2) <= 1)
        largest = std::max<double>(
            largest,
            given.input[(image * op.in_size * op.in_size + at) * op.channels + column % op.channels]);
    return largest;
  };
}

Formula formula(const OpCase& given, const AveragePool& op) {
  return [&, pixels = op.in_size * op.in_size](int image, int channel) {
    double sum = 0;
    for (int at = 0; at < pixels; ++at) sum += given.input[(image * pixels + at) * op.channels + channel];
    return sum / pixels;
  };
}

Formula formula(const OpCase& given, const Linear& op) {
  return [&, weight = read_weights(op.weight), bias = read_weights(op.bias)](int row, int column) {
    double sum = bias.empty() ? 0 : bias[column];
    for (int i = 0; i < op.in_features; ++i)
      sum += double{given.input[row * op.in_features + i]} * weight[column * op.in_features + i];
    return finish(given, sum, op.activation, row, column);
  };
}

Formula normalised(const LayerNorm& op, const Formula& input) {
  return [&op, input, gain = read_weights(op.gain), bias = read_weights(op.bias)](int row, int column) {
    double mean = 0;
    double mean_square = 0;
    for (int i = 0; i < op.width; ++i) {
      const double value = input(row, i);
      mean += value / op.width;
      mean_square += value * value / op.width;
    }
    return (input(row, column) - mean) / std::sqrt(mean_square - mean * mean + op.epsilon) * gain[column] +
           bias[column];
  };
}

Formula formula(const OpCase& given, const LayerNorm& op) {
  return normalised(op, [&](int row, int column) { return given.input[row * op.width + column]; });
}

int sample_of(const OpCase& given, int row) {
  int sample = 0;
  while (given.starts[sample + 1] <= row) ++sample;
  return sample;
}

Formula formula(const OpCase& given, const Embed& op) {
  return normalised(op.norm, [&, words = read_weights(op.words), positions = read_weights(op.positions)](
                                 int row, int column) {
    std::int32_t token = 0;
    std::memcpy(&token, &given.raw_input[row * sizeof token], sizeof token);
    const int word = token >= 0 && token < op.vocabulary ? token : 0;
    const int place = row - given.starts[sample_of(given, row)];
    return double{words[word * op.norm.width + column]} + positions[place * op.norm.width + column];
  });
}

Formula formula(const OpCase& given, const Attention& op) {
  return [&, width = op.heads * op.head_size](int row, int column) {
    const auto at = [&](int token, int part, int i) -> double {
      return given.input[(token * 3 + part) * width + i];
    };
    const int head = column - column % op.head_size;
    const int sample = sample_of(given, row);
    double weighted = 0;
    double total = 0;
    for (int other = given.starts[sample]; other < given.starts[sample + 1]; ++other) {
      double score = 0;
      for (int i = head; i < head + op.head_size; ++i) score += at(row, 0, i) * at(other, 1, i);
      weighted += std::exp(op.scale * score) * at(other, 2, column);
      total += std::exp(op.scale * score);
    }
    return weighted / total;
  };
}

template <class T>
T read_at(const std::vector<std::byte>& bytes, std::size_t index) {
  T value{};
  std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
  return value;
}

Formula formula(const OpCase& given, const TokenEmbed& op) {
  return [&, words = read_weights(op.words)](int row, int column) {
    const auto token = read_at<std::int32_t>(given.raw_input, row);
    const bool held = token >= op.first_token && token < op.first_token + op.tokens;
    return held ? words[(token - op.first_token) * op.width + column] : 0;
  };
}

Formula formula(const OpCase& given, const RmsNorm& op) {
  return [&, gain = read_weights(op.gain)](int row, int column) {
    const float* in = &given.input[row * op.width];
    double mean_square = 0;
    for (int i = 0; i < op.width; ++i) mean_square += double{in[i]} * in[i] / op.width;
    return in[column] / std::sqrt(mean_square + op.epsilon) * gain[column];
  };
}

Formula formula(const OpCase& given, const GatedSilu& op) {
  return [&](int row, int column) {
    const double gate = given.input[row * 2 * op.width + column];
    return gate * (1 + std::tanh(gate / 2)) / 2 * given.input[(row * 2 + 1) * op.width + column];
  };
}

Formula formula(const OpCase& given, const LastRows& op) {
  return [&](int sample, int column) {
    const int end = given.starts[sample + 1];
    return end > given.starts[sample] ? given.input[(end - 1) * op.width + column] : 0;
  };
}

Formula formula(const OpCase& given, const Exchange& /*op*/) {
  return [&](int row, int column) {
    return given.input[(row * given.outputs_per_row + column) % given.input.size()];
  };
}

void expect_values(const OpCase& given, const Formula& expected, const Outcome& outcome) {
  const auto width = static_cast<int>(given.outputs_per_row);
  std::vector<float> actual(given.used_outputs());
  widen(outcome.output.data(), DataType::fp32, actual);
  // A prime step visits every row or every column, and keeps the test short.
  const std::size_t step = actual.size() > 2000 ? 23 : 1;
  for (std::size_t i = 0; i < actual.size(); i += step)
    ASSERT_NEAR(actual[i], expected(i / width, i % width), 1e-4) << "output " << i;
}

/// Each pair is a complex number, which its position multiplies by a phase.
std::vector<double> turned(const PagedAttention& op, const float* row, int head, int position) {
  std::vector<double> values(row + head * op.head_size, row + (head + 1) * op.head_size);
  if (op.head_norm.applies()) {
    const std::vector<float> gain =
        read_weights(head < op.heads ? op.head_norm.query_gain : op.head_norm.key_gain);
    double mean_square = 0;
    for (const double value : values) mean_square += value * value / op.head_size;
    for (int i = 0; i < op.head_size; ++i)
      values[i] *= gain[i] / std::sqrt(mean_square + op.head_norm.epsilon);
  }
  const std::size_t pairs = op.rotary.frequencies.size();
  for (std::size_t j = 0; j < pairs; ++j) {
    double& real = values[op.rotary.interleaved ? 2 * j : j];
    double& imaginary = values[op.rotary.interleaved ? 2 * j + 1 : j + pairs];
    const auto product =
        std::complex(real, imaginary) * std::polar(1.0, position * double{op.rotary.frequencies[j]});
    real = product.real();
    imaginary = product.imag();
  }
  return values;
}

/// E4M3 has three bits of fraction, steps of at least 2 to the power of -9, and nothing beyond 448.
double nearest_in_fp8(double value, double scale) {
  const double element = std::clamp(value / scale, -448.0, 448.0);
  const double step = std::exp2(std::max(std::floor(std::log2(std::abs(element))) - 3, -9.0));
  return std::nearbyint(element / step) * step * scale;
}

/// Adds the outputs of the last of `rows`, which are all the input rows of a sequence.
void attend_last(const PagedAttention& op, const std::optional<Fp8Cache>& fp8,
                 const std::vector<const float*>& rows, std::vector<double>& outputs) {
  const auto tokens = static_cast<int>(rows.size());
  for (int head = 0; head < op.heads; ++head) {
    const int key_head = op.heads + head * op.kv_heads / op.heads;
    const std::vector<double> query = turned(op, rows.back(), head, tokens - 1);
    std::vector<double> weighted(op.head_size);
    double total = 0;
    for (int other = 0; other < tokens; ++other) {
      std::vector<double> key = turned(op, rows[other], key_head, other);
      const float* const first_value = rows[other] + (key_head + op.kv_heads) * op.head_size;
      std::vector<double> value(first_value, first_value + op.head_size);
      for (int i = 0; fp8 && i < op.head_size; ++i) {
        key[i] = nearest_in_fp8(key[i], fp8->key_scale);
        value[i] = nearest_in_fp8(value[i], fp8->value_scale);
      }
      const double weight =
          std::exp(op.scale * std::inner_product(key.begin(), key.end(), query.begin(), 0.0));
      total += weight;
      for (int i = 0; i < op.head_size; ++i) weighted[i] += weight * value[i];
    }
    for (const double sum : weighted) outputs.push_back(sum / total);
  }
}

/// Keeps no cache: a sequence, known by its first page, is the list of its input rows.
void expect_right(const OpCase& first, const PagedAttention& op, const std::vector<Outcome>& outcomes) {
  std::map<int, std::vector<const float*>> sequences;
  auto outcome = outcomes.begin();
  for (const OpCase* step : first.steps()) {
    std::vector<double> outputs;
    for (int row = 0; row < step->starts.back(); ++row) {
      auto& rows = sequences[step->pages[sample_of(*step, row) * op.pages_per_sample]];
      rows.push_back(&step->input[row * (op.heads + 2 * op.kv_heads) * op.head_size]);
      attend_last(op, first.narrowed.fp8_cache, rows, outputs);
    }
    expect_values(
        *step, [&](int row, int column) { return outputs[row * step->outputs_per_row + column]; },
        *outcome++);
  }
}

void expect_right(const OpCase& given, const ArgMax& op, const std::vector<Outcome>& outcomes) {
  for (int row = 0; row < given.starts.back(); ++row) {
    std::vector<std::pair<float, int>> ranked{{std::numeric_limits<float>::infinity(), op.tokens}};
    for (int token = 0; token < op.tokens; ++token)
      if (const auto logit = read_at<float>(given.raw_input, row * op.tokens + token); !std::isnan(logit))
        ranked.emplace_back(-logit, token);
    const auto [negated, token] = std::ranges::min(ranked);
    const auto choice = read_at<Choice>(outcomes.front().output, row);
    EXPECT_EQ(choice.token, op.first_token + token % op.tokens) << "row " << row;
    EXPECT_EQ(choice.logit, -negated) << "row " << row;
  }
}

void expect_right(const OpCase& given, const Scan& op, const std::vector<Outcome>& outcomes) {
  std::vector<std::byte> folded(8);
  for (std::int64_t i = 0; i < op.bytes; ++i) folded[i % 8] ^= given.raw_input[i];
  EXPECT_EQ(outcomes.front().output, folded);
}

void expect_right(const OpCase& given, const Copy& /*op*/, const std::vector<Outcome>& outcomes) {
  EXPECT_EQ(outcomes.front().output, given.raw_input);
}

void expect_right(const OpCase& given, const DoubleProduct& op, const std::vector<Outcome>& outcomes) {
  const std::int64_t n = op.order;
  for (std::int64_t at = 0; at < n * n; ++at) {
    double sum = 0;
    for (std::int64_t k = 0; k < n; ++k)
      sum += read_at<double>(given.raw_input, at / n * n + k) *
             read_at<double>(given.raw_input, (n + at % n) * n + k);
    ASSERT_EQ(read_at<double>(outcomes.front().output, at), sum) << at;
  }
}

void expect_right(const OpCase& given, const Checksum& op, const std::vector<Outcome>& outcomes) {
  for (int sample = 0; sample < given.shape.samples; ++sample) {
    std::int64_t place = given.past.empty() ? 0 : given.past[sample] * op.words_per_row;
    std::uint64_t sum = 0;
    for (auto word = given.starts[sample] * op.words_per_row;
         word < given.starts[sample + 1] * op.words_per_row; ++word)
      sum += checksum_term(read_at<std::uint32_t>(given.raw_input, word), place++);
    EXPECT_EQ(read_at<std::uint64_t>(outcomes.front().output, sample), sum);
  }
}

void expect_right(const OpCase& /*given*/, const Hold& op, const std::vector<Outcome>& outcomes) {
  EXPECT_GE(outcomes.front().seconds, op.seconds);
}

/// mixture_test.cpp has their formulas.
template <class Kind>
  requires std::same_as<Kind, Route> || std::same_as<Kind, Experts> || std::same_as<Kind, Collect>
void expect_right(const OpCase& /*given*/, const Kind& /*op*/, const std::vector<Outcome>& /*outcomes*/) {}

void expect_right(const OpCase& given, const auto& op, const std::vector<Outcome>& outcomes) {
  expect_values(given, formula(given, op), outcomes.front());
}

TEST(Reference, EveryOpFollowsItsFormula) {
  const auto reference = open_reference(2);
  std::vector<bool> covered(std::variant_size_v<Op>);
  for (const OpCase& given : op_cases(DataType::fp32)) {
    SCOPED_TRACE(given.name);
    const std::vector<Outcome> outcomes = CaseRun(*reference, given, DataType::fp32).run_directly();
    std::visit([&](const auto& op) { expect_right(given, op, outcomes); }, given.op);
    covered[given.op.index()] = true;
  }
  EXPECT_EQ(std::count(covered.begin(), covered.end(), false), 0) << "an op has no conformance case";
}

TEST(Reference, AttentionInFp8FollowsItsFormulaOnTheRoundedInput) {
  const auto reference = open_reference(1);
  for (OpCase given : fp8_attention_cases()) {
    SCOPED_TRACE(given.name);
    given.narrowed.output = {};
    const Outcome outcome = CaseRun(*reference, given, DataType::fp32).run_directly().front();
    for (float& value : given.input)
      value = static_cast<float>(nearest_in_fp8(value, given.narrowed.input.scale));
    expect_values(given, formula(given, std::get<Attention>(given.op)), outcome);
  }
}

/// The keys are not turned, since one that lies between two elements could then round to either.
TEST(Reference, AnFp8CacheHoldsTheNearestElements) {
  OpCase given = fp8_cache_cases(DataType::fp32).front();
  auto& op = std::get<PagedAttention>(given.op);
  op.rotary = {};
  given.narrowed.fp8_cache = {.key_scale = 0x1p-3F, .value_scale = 0x1p-9F};
  expect_right(given, op, CaseRun(*open_reference(1), given, DataType::fp32).run_directly());
}

/// Each weight is the number of its row. Adds to `count` how many are read.
Weights numbered_rows(std::int64_t rows, std::int64_t width, std::atomic<std::int64_t>& count) {
  return {rows * width, [width, &count](std::int64_t first, std::span<float> out) {
            count += std::ssize(out);
            for (float& value : out) value = static_cast<float>(std::div(first++, width).quot);
          }};
}

TEST(Reference, ReadsALargeMatrixOnceInEachRunAndNoneAtLoad) {
  constexpr int depth = 4096;
  constexpr int columns = 4099;
  std::atomic<std::int64_t> read = 0;
  OpCase given{.op = Linear{depth, columns, numbered_rows(columns, depth, read)},
               .shape = {1, 7, 7},
               .starts = {0, 7},
               .input = std::vector<float>(7 * depth),
               .outputs_per_row = columns};
  for (int row = 0; row < 7; ++row) given.input[(row + 1) * depth - 1 - row] = static_cast<float>(row + 1);
  const auto reference = open_reference(2);
  CaseRun run(*reference, given, DataType::fp32);
  EXPECT_EQ(read, 0);
  expect_values(given, [](int row, int column) { return (row + 1) * column; }, run.run_directly().front());
  EXPECT_EQ(read, depth * columns);
}

TEST(Reference, ReadsOnlyTheWordsThatItEmbeds) {
  constexpr int width = 8192;
  const std::vector<std::int32_t> tokens{128255, 7};
  const auto raw = std::as_bytes(std::span(tokens));
  std::atomic<std::int64_t> read = 0;
  const OpCase given{.op = TokenEmbed{0, 128256, width, numbered_rows(128256, width, read)},
                     .shape = {1, 2, 2},
                     .starts = {0, 2},
                     .raw_input = {raw.begin(), raw.end()},
                     .outputs_per_row = width};
  const auto reference = open_reference(1);
  const Outcome outcome = CaseRun(*reference, given, DataType::fp32).run_directly().front();
  expect_values(given, [&](int row, int /*column*/) { return tokens[row]; }, outcome);
  EXPECT_EQ(read, 2 * width);
}

TEST(Reference, RefusesOtherPrecisions) {
  EXPECT_THROW(std::ignore = open_reference(1)->load(Hold{}, DataType::bf16), std::invalid_argument);
}

}  // namespace
}  // namespace hpinfer::kernels::conformance

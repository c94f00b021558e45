// The reference's mixture of experts against formulas in double precision, and its draws against theory.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <set>

#include "kernels/conformance/case_run.hpp"
#include "kernels/conformance/cases.hpp"
#include "kernels/conformance/draws.hpp"
#include "kernels/host/dispatch_row.hpp"
#include "kernels/host/precision.hpp"

namespace hpinfer::kernels::conformance {
namespace {

Outcome reference_outcome(const OpCase& given) {
  const auto reference = open_reference(1);
  return CaseRun(*reference, given, DataType::fp32).run_directly().front();
}

std::vector<float> output_floats(const Outcome& outcome) {
  std::vector<float> values(outcome.output.size() / sizeof(float));
  std::memcpy(values.data(), outcome.output.data(), outcome.output.size());
  return values;
}

const std::vector<OpCase>& fp32_cases() {
  static const std::vector<OpCase> cases = mixture_cases(DataType::fp32);
  return cases;
}

/// Calls `check(step, op, outcome)` for each step of the cases of one kind.
template <class Kind>
void for_each_step(const auto& check) {
  for (const OpCase& first : fp32_cases()) {
    if (!std::holds_alternative<Kind>(first.op)) continue;
    SCOPED_TRACE(first.name);
    for (const OpCase* step : first.steps()) check(*step, std::get<Kind>(first.op), reference_outcome(*step));
  }
}

/// How many experts beat `expert`.
int place_among(std::span<const float> logits, int expert) {
  const auto value = [&](int index) {
    return std::isnan(logits[index]) ? -std::numeric_limits<float>::infinity() : logits[index];
  };
  int better = 0;
  for (int other = 0; other < std::ssize(logits); ++other)
    better += value(other) > value(expert) || (value(other) == value(expert) && other < expert) ? 1 : 0;
  return better;
}

double weight_by_formula(const Route& op, std::span<const float> logits, std::span<const Pick> picks,
                         int expert) {
  double sum = 0;
  for (int other = 0; other < op.experts; ++other)
    if (!op.renormalises || std::ranges::count(picks, other, &Pick::expert) > 0)
      sum += std::exp(double{logits[other]});
  return op.gain * std::exp(double{logits[expert]}) / sum;
}

TEST(Mixture, RouteTakesTheLargestLogitsAndWeighsThemBySoftmax) {
  for_each_step<Route>([](const OpCase& given, const Route& op, const Outcome& outcome) {
    for (int row = 0; row < given.shape.rows; ++row) {
      const host::DispatchRow sent(outcome.output.data(), row, op.width, op.top_k, DataType::fp32);
      const std::span elements(reinterpret_cast<const float*>(sent.elements()), op.width);
      if (row >= given.starts.back()) {
        EXPECT_EQ(std::ranges::count(elements, 0), op.width);
        EXPECT_EQ(std::ranges::count(sent.picks(), no_expert, &Pick::expert), op.top_k);
        continue;
      }
      EXPECT_TRUE(std::ranges::equal(elements, std::span(given.input).subspan(row * op.width, op.width)));
      const auto logits = std::span(given.residual).subspan(row * op.experts, op.experts);
      for (int place = 0; const auto& [expert, weight] : sent.picks()) {
        EXPECT_TRUE(!op.draw_costs.empty() || place_among(logits, expert) == place) << "row " << row;
        EXPECT_EQ(outcome.picked[(row * op.layers + op.layer) * op.top_k + place++], expert);
        const double exact = weight_by_formula(op, logits, sent.picks(), expert);
        EXPECT_TRUE(std::isnan(exact) || std::abs(weight - exact) < 1e-6) << "row " << row;
      }
    }
  });
}

std::vector<double> times_matrix(const std::vector<double>& row, const Weights& weights) {
  const std::vector<float> matrix = read_weights(weights);
  std::vector<double> result(matrix.size() / row.size());
  for (std::size_t i = 0; i < matrix.size(); ++i) result[i / row.size()] += matrix[i] * row[i % row.size()];
  return result;
}

/// Adds `weight` times the expert's output for `input` to `sums`.
void add_expert(const Expert& expert, double weight, std::span<const float> input, std::span<double> sums) {
  const std::vector<double> gate_up = times_matrix({input.begin(), input.end()}, expert.gate_up);
  std::vector<double> inner(gate_up.size() / 2);
  for (std::size_t i = 0; i < inner.size(); ++i)
    inner[i] = gate_up[i] * (1 + std::tanh(gate_up[i] / 2)) / 2 * gate_up[inner.size() + i];
  const std::vector<double> output = times_matrix(inner, expert.down);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += weight * output[i];
}

TEST(Mixture, ExpertsSumTheirShareOfARowsPicksAndCountThem) {
  for_each_step<Experts>([](const OpCase& given, const Experts& op, const Outcome& outcome) {
    const std::vector<float> returned = output_floats(outcome);
    const auto held = static_cast<int>(op.experts.size());
    std::set<int> busy;
    ExpertTally tally;
    for (int row = 0; row < given.shape.rows; ++row) {
      std::vector<double> sums(op.width);
      int served = 0;
      for (const auto& [expert, weight] : std::span(given.picks).subspan(row * op.top_k, op.top_k)) {
        if (expert < op.first_expert || expert >= op.first_expert + held || served == held) continue;
        add_expert(op.experts[expert - op.first_expert], weight,
                   std::span(given.input).subspan(row * op.width, op.width), sums);
        busy.insert(expert);
        ++served;
      }
      tally.picks += served;
      if (served > 0 && row * op.ranks / given.shape.rows != op.rank) ++tally.visitors;
      for (int i = 0; i < op.width; ++i)
        ASSERT_THAT(returned[row * given.outputs_per_row + i],
                    testing::NanSensitiveFloatNear(sums[i], 1e-4F));
    }
    EXPECT_EQ(outcome.tally.picks, tally.picks);
    EXPECT_EQ(outcome.tally.experts, busy.size());
    EXPECT_EQ(outcome.tally.visitors, tally.visitors);
  });
}

TEST(Mixture, CollectAddsTheResidual) {
  for_each_step<Collect>([](const OpCase& given, const Collect& op, const Outcome& outcome) {
    for (int at = 0; const float value : output_floats(outcome)) {
      ASSERT_EQ(value,
                given.input[at + at / op.width * receipt_columns] + (op.residual ? given.residual[at] : 0));
      ++at;
    }
  });
}

/// Uniform rounding has a relative error of about 0.6% in int8, and of 2.7% in fp8. Seven such errors meet.
TEST(Mixture, EightBitsAddTheNoiseOfTheirRounding) {
  const OpCase wide = *std::ranges::find(fp32_cases(), "experts, 300 uneven rows", &OpCase::name);
  const std::vector<float> exact = output_floats(reference_outcome(wide));
  for (const auto& [type, noise] : {std::pair{DataType::int8, 0.006}, {DataType::fp8, 0.027}}) {
    OpCase narrow = wide;
    narrow.narrowed.input = type;
    const std::vector<float> rounded = output_floats(reference_outcome(narrow));
    double errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      if (i % wide.outputs_per_row >= wide.outputs_per_row - receipt_columns) continue;
      errors += (rounded[i] - exact[i]) * (rounded[i] - exact[i]);
      squares += exact[i] * exact[i];
    }
    EXPECT_NEAR(std::sqrt(errors / squares / 7), noise, noise / 3) << name_of(type);
  }
}

struct Stretch {
  std::uint64_t sample_key;
  int past;
  int rows;
};

OpCase drawing(const std::vector<std::uint32_t>& costs, int top_k, const std::vector<Stretch>& samples) {
  const Route op{.width = 16,
                 .experts = static_cast<int>(costs.size()),
                 .top_k = top_k,
                 .draw_costs = costs,
                 .draw_key = random_key(1, "layer"),
                 .mark = [](int expert) { return expert; }};
  OpCase made{.op = op, .starts = {0}, .output = Output::dispatch_rows, .outputs_per_row = 16};
  for (const auto& [sample_key, past, rows] : samples) {
    made.starts.push_back(made.starts.back() + rows);
    made.past.push_back(past);
    made.sample_keys.push_back(sample_key);
  }
  made.shape = {static_cast<int>(samples.size()), made.starts.back(), made.starts.back()};
  made.input.resize(made.shape.rows * op.width);
  made.residual.resize(made.shape.rows * op.experts);
  return made;
}

constexpr int drawn_rows = 20'000;

std::vector<std::int16_t> many_draws(const std::vector<std::uint32_t>& costs, int top_k) {
  return reference_outcome(drawing(costs, top_k, {{0, 0, drawn_rows / 2}, {1, 0, drawn_rows / 2}})).picked;
}

/// Within five deviations of a binomial count.
void expect_chance(std::int64_t count, double chance) {
  EXPECT_NEAR(count, drawn_rows * chance, 5 * std::sqrt(drawn_rows * chance * (1 - chance)));
}

TEST(Mixture, EqualCostsMakeEveryPairOfExpertsEquallyLikely) {
  constexpr int experts = 8;
  const std::vector<std::int16_t> picked = many_draws(std::vector<std::uint32_t>(experts, 77), 2);
  std::vector<int> pairs(experts * experts);
  for (int row = 0; row < drawn_rows; ++row) ++pairs[picked[2 * row] * experts + picked[2 * row + 1]];
  for (int pair = 0; pair < experts * experts; ++pair)
    expect_chance(pairs[pair], pair / experts == pair % experts ? 0 : 1.0 / (experts * (experts - 1)));
}

TEST(Mixture, AnExpertIsDrawnInInverseProportionToItsCost) {
  constexpr int experts = 128;
  constexpr int top_k = 8;
  std::vector<std::uint32_t> costs(experts);
  std::iota(costs.begin(), costs.end(), 20);
  double sum = 0;
  for (const std::uint32_t cost : costs) sum += 1.0 / cost;
  const std::vector<std::int16_t> picked = many_draws(costs, top_k);
  for (int expert = 0; expert < experts; ++expert)
    expect_chance(std::ranges::count(picked, expert), top_k / sum / costs[expert]);
}

TEST(Mixture, DrawsDoNotDependOnBatching) {
  const auto picked = [](const std::vector<Stretch>& samples) {
    return reference_outcome(drawing(std::vector<std::uint32_t>(64, 1), 1, samples)).picked;
  };
  const std::vector<std::int16_t> whole = picked({{7, 0, 10}});
  const std::vector<std::int16_t> in_parts = picked({{8, 0, 10}, {7, 0, 4}, {9, 3, 0}, {7, 4, 6}});
  EXPECT_THAT(std::span(in_parts).last(10), testing::ElementsAreArray(whole));
  EXPECT_THAT(std::span(in_parts).first(10), testing::Not(testing::ElementsAreArray(whole)));
}

TEST(Mixture, ReceiptsSumOverRanksAndShowASwappedExpertOrDamagedRows) {
  constexpr int rows = 50;
  constexpr int width = 16;
  Draws draws(DataType::fp32);
  std::vector<Expert> all(6);
  for (Expert& expert : all) expert = {draws.weights(2 * width * width, 1), draws.weights(width * width, 1)};
  OpCase routing = drawing(std::vector<std::uint32_t>(all.size(), 1), 3, {{0, 0, rows}});
  std::get<Route>(routing.op).mark = [&](int expert) { return mark_of(all[expert]); };
  const Outcome routed = reference_outcome(routing);

  const auto wrong_rows = [&](const std::vector<Expert>& held, float damage) {
    OpCase collecting{.op = Collect{width},
                      .shape = routing.shape,
                      .starts = routing.starts,
                      .outputs_per_row = width,
                      .receipts = routed.receipts};
    collecting.input.resize(rows * (width + receipt_columns));
    OpCase serving{.shape = routing.shape,
                   .starts = routing.starts,
                   .input = routing.input,
                   .outputs_per_row = width + receipt_columns};
    serving.input.back() += damage;
    for (int row = 0; row < rows; ++row)
      std::ranges::copy(host::DispatchRow(routed.output.data(), row, width, 3, DataType::fp32).picks(),
                        std::back_inserter(serving.picks));
    for (const int first : {0, 3}) {
      serving.op = Experts{width, width, 3, first, {held.begin() + first, held.begin() + first + 3}, 6};
      std::ranges::transform(output_floats(reference_outcome(serving)), collecting.input,
                             collecting.input.begin(), std::plus());
    }
    return reference_outcome(collecting).tally.wrong_receipts;
  };
  EXPECT_EQ(wrong_rows(all, 0), 0);
  EXPECT_EQ(wrong_rows(all, 1e-30F), 1);
  std::vector<Expert> mistaken = all;
  mistaken[4] = all[1];
  EXPECT_EQ(wrong_rows(mistaken, 0), std::ranges::count(routed.picked, 4));
}

}  // namespace
}  // namespace hpinfer::kernels::conformance

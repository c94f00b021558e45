#include <array>
#include <functional>
#include <limits>
#include <numeric>

#include "kernels/conformance/draws.hpp"
#include "kernels/host/dispatch_row.hpp"

namespace hpinfer::kernels::conformance {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// Changes the picks that a row was given at random.
using Steering = std::function<void(int row, std::span<Pick> picks)>;

/// Expert 2 gets nearly every row, and expert 4 none.
void steer_unevenly(int row, std::span<Pick> picks) {
  constexpr std::array others{0, 1, 1, 3, 1, 5, 1};
  picks[row % 2].expert = row % 50 == 7 ? 6 : 2;
  picks[1 - row % 2].expert = others[row % others.size()];
}

/// Of the experts 3 to 5, row 0 and most after row 7 pick one four times.
void damage_picks(int row, std::span<Pick> picks) {
  using Limits = std::numeric_limits<std::int32_t>;
  const auto set = [&](std::array<std::int32_t, 4> experts) {
    for (std::size_t place = 0; place < picks.size(); ++place) picks[place].expert = experts.at(place);
  };
  if (row == 0 || (row > 7 && row % 8 != 0)) set({4, 4, 4, 4});
  if (row == 1) set({Limits::min(), Limits::max(), Limits::min() + 3, -2});
  if (row == 2) set({65536 + 3, 5, 256 + 4, 512 + 3});
  if (row == 3) set({5, 3, 5, 4});
  if (row == 4 || row == 5) set({3, 0, 4, 7});
  if (row == 4) picks[0].weight = not_a_number;
}

OpCase one_sample(std::string name, Op op, int rows) {
  return {.name = std::move(name), .op = std::move(op), .shape = {1, rows, rows}, .starts = {0, rows}};
}

OpCase in_steps(std::vector<OpCase> steps) {
  OpCase made = steps.front();
  made.later.assign(steps.begin() + 1, steps.end());
  return made;
}

class MixtureCaseMaker : Draws {
 public:
  using Draws::Draws;

  /// A step with prompts, a decode step, one row, and a step of an idle rank.
  OpCase route(const std::string& name, Route op) {
    op.draw_key = random_key(5, name);
    op.mark = [](int expert) { return random_bits(random_key(5, "marks"), expert); };
    return in_steps({route_step(name, op, {5, 48, 32}, {0, 1, 20, 21, 41, 41}, {2047, 0, 5, 16, 0}),
                     route_step(name, op, {4, 4, 1}, {0, 1, 2, 3, 3}, {7, 300, 1, 0}),
                     route_step(name, op, {1, 1, 1}, {0, 1}, {9}),
                     route_step(name, op, {2, 2, 1}, {0, 0, 0}, {0, 0})});
  }

  OpCase route_awkward_logits(const std::string& name, const Route& op) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    OpCase made = route(name, op);
    const auto row = [&](int index) {
      return std::span(made.residual).subspan(index * op.experts, op.experts);
    };
    std::ranges::fill(row(0), 1);
    for (int expert = op.experts - 1; expert > 0; expert -= 5) row(1)[expert] = 9;
    for (int expert = 0; expert < op.experts; expert += 2) row(2)[expert] = not_a_number;
    std::ranges::fill(row(3), not_a_number);
    for (int expert = 0; expert < op.experts - 1; ++expert)
      row(4)[expert] = expert % 2 == 0 ? -not_a_number : -infinity;
    std::ranges::fill(row(5), -infinity);
    row(5).back() = -3;
    // A tie in 16 bits, but not in 32.
    row(6).front() = 9;
    row(6).back() = std::nextafter(9.0F, infinity);
    // Exponentials that overflow.
    for (float& logit : row(7)) logit += 200;
    for (int expert = 0; expert < op.experts; ++expert) row(8)[expert] = expert % 2 == 0 ? -0.0F : 0.0F;
    return made;
  }

  /// `op` gets `held` experts, and a step for each of `step_rows`.
  OpCase experts(const std::string& name, Experts op, int held, const std::vector<int>& step_rows,
                 const Steering& steer = {}) {
    for (int slot = 0; slot < held; ++slot) {
      // Tensors of different sizes need scales of their own.
      const float size = std::ldexp(1.0F, slot % 2);
      op.experts.push_back(
          {weights(2 * op.inner_width * op.width, size / std::sqrt(static_cast<float>(op.width))),
           weights(op.width * op.inner_width,
                   1 / (size * size * std::sqrt(static_cast<float>(op.inner_width))))});
    }
    std::vector<OpCase> steps;
    steps.reserve(step_rows.size());
    for (const int rows : step_rows) steps.push_back(experts_step(name, op, rows, steer));
    return in_steps(std::move(steps));
  }

  OpCase damaged_experts(const std::string& name) {
    constexpr int width = 32;
    OpCase made = experts(name, {width, 32, 4, 3, {}, 9}, 3, {40, 4}, damage_picks);
    made.input[5 * width + 3] = not_a_number;
    return made;
  }

  /// Of the first rows, one for each of `faults` has a column that is off by that much.
  OpCase collect(std::string name, Collect op, int rows, const std::vector<float>& faults) {
    const int pitch = op.width + receipt_columns;
    OpCase made = one_sample(std::move(name), op, rows);
    made.input = values(rows * pitch, 1);
    if (op.residual) made.residual = values(rows * op.width, 1);
    for (int row = 0; row < rows; ++row) {
      std::uint64_t receipts = 0;
      for (int column = 0; column < receipt_columns; ++column)
        receipts = 256 * receipts + below(7 * most_top_k);
      made.receipts.push_back(receipts);
      const auto columns = std::span(made.input).subspan(row * pitch + op.width).first<receipt_columns>();
      host::spell_receipts(receipts, columns);
      if (row < std::ssize(faults)) columns[row * 7 % receipt_columns] += faults[row];
      // A row counts once, however many of its columns are wrong.
      if (row + 1 == std::ssize(faults)) std::ranges::fill(columns, 255);
    }
    made.outputs_per_row = op.width;
    return made;
  }

  OpCase gather(std::string name, int ranks, int width) {
    OpCase made = one_sample(std::move(name), Exchange{ExchangeKind::all_gather, ranks, width}, 5);
    made.input = values(made.shape.rows * width, 1);
    made.outputs_per_row = ranks * width;
    return made;
  }

 private:
  /// They differ in size, so that each needs a scale of its own in 8 bits.
  std::vector<float> unequal_rows(int count, int width) {
    std::vector<float> all = values(count * width, 1);
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = std::ldexp(all[i], static_cast<int>(i / width % 3) - 1);
    return all;
  }

  OpCase route_step(const std::string& name, const Route& op, const Shape& shape,
                    std::vector<std::int32_t> starts, std::vector<std::int32_t> past) {
    OpCase made{.name = name,
                .op = op,
                .shape = shape,
                .starts = std::move(starts),
                .input = unequal_rows(shape.rows, op.width),
                .residual = values(shape.rows * op.experts, 2),
                .output = Output::dispatch_rows,
                .outputs_per_row = static_cast<std::size_t>(op.width),
                .past = std::move(past)};
    for (int sample = 0; sample < shape.samples; ++sample)
      made.sample_keys.push_back(random_key(shape.rows, name).with(sample).bits);
    std::ranges::fill(std::span(made.input).subspan(made.starts.back() * op.width), not_a_number);
    std::ranges::fill(std::span(made.residual).subspan(made.starts.back() * op.experts), not_a_number);
    return made;
  }

  /// Each rank's part ends in an unused row, unless it has only one.
  OpCase experts_step(const std::string& name, const Experts& op, int rows, const Steering& steer) {
    const int part = rows / op.ranks;
    OpCase made = one_sample(name, op, rows);
    made.input = unequal_rows(rows, op.width);
    made.picks.resize(rows * op.top_k);
    std::vector<std::int32_t> order(op.all_experts);
    std::iota(order.begin(), order.end(), 0);
    for (int row = 0; row < rows; ++row) {
      if (part > 1 && row % part == part - 1) {
        std::fill_n(&made.input[row * op.width], op.width, 0);
        continue;
      }
      const std::span picks(&made.picks[row * op.top_k], op.top_k);
      for (int place = 0; place < op.top_k; ++place) {
        std::swap(order[place], order[place + below(op.all_experts - place)]);
        picks[place] = {order[place], static_cast<float>(100 + below(200)) / 500};
      }
      if (steer) steer(row, picks);
    }
    made.output = Output::return_rows;
    made.outputs_per_row = op.width + receipt_columns;
    return made;
  }
};

std::vector<std::uint32_t> unequal_costs(int experts) {
  std::vector<std::uint32_t> costs(experts);
  for (int expert = 0; expert < experts; ++expert) costs[expert] = (1 + expert * 37 % experts) * 10'000'019U;
  return costs;
}

}  // namespace

std::vector<OpCase> mixture_cases(DataType precision) {
  MixtureCaseMaker make(precision);
  const auto elsewhere = [](int /*row*/, std::span<Pick> picks) { picks.front().expert = 1; };
  // A Route starts with its width, experts and top_k. An Experts starts with its two widths, top_k and first
  // expert, and ends with all experts, the ranks and its own rank.
  return {
      make.route_awkward_logits("route by logits, with ties and NaN", {80, 40, 4}),
      make.route("route by logits, not renormalised", {.width = 48,
                                                       .experts = 7,
                                                       .top_k = 3,
                                                       .renormalises = false,
                                                       .gain = 0.22F,
                                                       .layer = 1,
                                                       .layers = 3}),
      make.route("route by logits, 32 of 512 experts", {16, most_experts, most_top_k}),
      make.route("route by draws, 128 experts", {.width = 1040,
                                                 .experts = 128,
                                                 .top_k = 8,
                                                 .draw_costs = unequal_costs(128),
                                                 .layer = 1,
                                                 .layers = 2}),
      make.route("route by draws, top 1", {.width = 32,
                                           .experts = 5,
                                           .top_k = 1,
                                           .renormalises = false,
                                           .draw_costs = std::vector<std::uint32_t>(5, 1)}),
      make.experts("experts, few rows", {256, 128, 2, 0, {}, 4}, 4, {1, 6}),
      make.experts("experts, widths 80 and 48", {80, 48, 3, 0, {}, 5}, 5, {1, 3, 37}),
      make.experts("experts, 300 uneven rows", {64, 32, 2, 0, {}, 7}, 7, {300}, steer_unevenly),
      make.experts("experts, widths 336 and 144", {336, 144, 1, 0, {}, 2}, 2, {2}),
      make.experts("experts, 8 of 40", {16, 16, 8, 0, {}, 40}, 40, {2, 20}),
      make.experts("experts of one rank among three", {48, 32, 4, 4, {}, 12, 3, 1}, 4, {3, 45}),
      make.experts("experts, fewer than a row picks", {32, 16, 4, 6, {}, 8, 4, 3}, 2, {24}),
      make.experts("experts that no row picks", {32, 16, 1, 2, {}, 4, 2, 1}, 2, {6}, elsewhere),
      make.damaged_experts("experts, damaged rows"),
      make.collect("collect + residual, wrong receipts", {1040, true}, 21, {1, -1, 0, not_a_number, 1, 0}),
      make.collect("collect, 1 row", {48, false}, 1, {}),
      make.gather("all-gather without other ranks", 3, 24),
  };
}

}  // namespace hpinfer::kernels::conformance

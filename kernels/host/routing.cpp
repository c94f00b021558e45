// The ops before and after the experts.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/host/dispatch_row.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"

namespace hpinfer::kernels::host {
namespace {

/// Gives `picks` the experts with the least `rank_of`.
void pick_least(int experts, std::span<Pick> picks, const auto& rank_of) {
  std::array<std::pair<decltype(rank_of(0)), int>, most_experts> storage;
  const std::span ranked(storage.data(), experts);
  for (int expert = 0; expert < experts; ++expert) ranked[expert] = {rank_of(expert), expert};
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(picks));
  for (std::size_t place = 0; place < picks.size(); ++place) picks[place].expert = ranked[place].second;
}

class RouteLayer final : public LoopLayer {
 public:
  RouteLayer(Route op, const Formats& formats) : op_(std::move(op)), formats_(formats) {
    for (int expert = 0; expert < op_.experts; ++expert) marks_.push_back(op_.mark(expert));
  }

 private:
  void pick(const Shape& shape, const Operands& operands, std::int64_t row, std::span<Pick> picks) const {
    const std::span logits(static_cast<const float*>(operands.residual) + row * op_.experts, op_.experts);
    if (op_.draw_costs.empty()) {
      pick_least(op_.experts, picks, [&](int expert) {
        return std::isnan(logits[expert]) ? std::numeric_limits<float>::infinity() : -logits[expert];
      });
    } else {
      const std::span ends(operands.starts + 1, shape.samples);
      const auto sample = std::ranges::upper_bound(ends, row) - ends.begin();
      const auto position = static_cast<int>(operands.past[sample] + row - operands.starts[sample]);
      const RandomKey token = token_draws(op_.draw_key, operands.sample_keys[sample], position);
      pick_least(op_.experts, picks,
                 [&](int expert) { return draw_ticket(token, expert, op_.draw_costs[expert]); });
    }
    weigh_picks(op_, logits, picks);
  }

  void run_row(const Shape& shape, const Operands& operands, std::int64_t row) const {
    const bool used = row < operands.starts[shape.samples];
    std::array<Pick, most_top_k> storage;
    const std::span picks(storage.data(), op_.top_k);
    std::vector<float> values(op_.width);
    if (used) {
      widen(static_cast<const std::byte*>(operands.input) + row * op_.width * size_of(formats_.wide),
            formats_.wide, values);
      pick(shape, operands, row, picks);
    }
    const DataType type = formats_.output.type;
    write_dispatch_row(
        values, picks, type,
        static_cast<std::byte*>(operands.output) + row * dispatch_row_bytes(op_.width, op_.top_k, type));
    std::ranges::transform(picks, operands.picked + (row * op_.layers + op_.layer) * op_.top_k,
                           [](const Pick& each) { return static_cast<std::int16_t>(each.expert); });
    operands.receipts[row] = 0;
    if (!used) return;
    const std::uint64_t sent = DispatchRow(operands.output, row, op_.width, op_.top_k, type).checksum();
    for (const Pick& each : picks) operands.receipts[row] += receipt_of(sent, marks_[each.expert]);
  }

  void run(const Shape& shape, const Operands& operands) const override {
    parallel_rows(shape.rows, op_.width, [&](std::int64_t row) { run_row(shape, operands, row); });
  }

  Route op_;
  Formats formats_;
  std::vector<std::uint32_t> marks_;
};

class CollectLayer final : public LoopLayer {
 public:
  CollectLayer(const Collect& op, DataType precision) : op_(op), precision_(precision) {}

 private:
  void run(const Shape& shape, const Operands& operands) const override {
    const std::size_t size = size_of(precision_);
    parallel_rows(shape.rows, op_.width, [&](std::int64_t row) {
      std::vector<float> returned(op_.width + receipt_columns);
      widen(static_cast<const std::byte*>(operands.input) + row * returned.size() * size, precision_,
            returned);
      std::array<float, receipt_columns> expected{};
      spell_receipts(operands.receipts[row], expected);
      if (!std::ranges::equal(expected, std::span(returned).last(receipt_columns)))
        ++std::atomic_ref(operands.tally->wrong_receipts);
      std::vector<float> sum(op_.width);
      if (op_.residual)
        widen(static_cast<const std::byte*>(operands.residual) + row * op_.width * size, precision_, sum);
      for (int i = 0; i < op_.width; ++i) sum[i] += returned[i];
      narrow(sum, precision_, static_cast<std::byte*>(operands.output) + row * op_.width * size);
    });
  }

  Collect op_;
  DataType precision_;
};

}  // namespace

std::unique_ptr<Layer> load(const Route& op, const Formats& formats) {
  return std::make_unique<RouteLayer>(op, formats);
}
std::unique_ptr<Layer> load(const Collect& op, DataType precision) {
  return std::make_unique<CollectLayer>(op, precision);
}

}  // namespace hpinfer::kernels::host

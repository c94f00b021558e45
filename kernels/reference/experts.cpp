// One expert after the other, on the rows that picked it.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "kernels/host/dispatch_row.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/precision.hpp"
#include "kernels/host/weight_scaling.hpp"
#include "kernels/op_costs.hpp"
#include "kernels/reference/layers.hpp"

namespace hpinfer::kernels::reference {
namespace {

constexpr std::int64_t outputs_at_once = 4;

HPINFER_VECTOR_CLONES void dot_products(const float* row, const float* weights, std::int64_t depth,
                                        float* out) {
  float first = 0;
  float second = 0;
  float third = 0;
  float fourth = 0;
#pragma omp simd reduction(+ : first, second, third, fourth)
  for (std::int64_t k = 0; k < depth; ++k) {
    first += row[k] * weights[k];
    second += row[k] * weights[depth + k];
    third += row[k] * weights[2 * depth + k];
    fourth += row[k] * weights[3 * depth + k];
  }
  std::ranges::copy(std::array{first, second, third, fourth}, out);
}

/// rows * transpose(weights). An expert has too few rows to repay the packing that `Gemm` does.
std::vector<float> product_of_few(const std::vector<float>& rows, const Weights& weights,
                                  std::int64_t depth) {
  const std::int64_t count = std::ssize(rows) / depth;
  const std::int64_t outputs = weights.count / depth;
  std::vector<float> result(count * outputs);
  host::parallel_spans(outputs, 16 * outputs_at_once, [&](std::int64_t first, std::int64_t end) {
    std::vector<float> some(outputs_at_once * depth);
    for (std::int64_t output = first; output < end; output += outputs_at_once) {
      weights.read(output * depth, some);
      for (std::int64_t row = 0; row < count; ++row)
        dot_products(&rows[row * depth], some.data(), depth, &result[row * outputs + output]);
    }
  });
  return result;
}

Weights held_in_memory(const Weights& weights) {
  return {weights.count, [all = std::make_shared<std::vector<float>>(read_weights(weights))](
                             std::int64_t first, std::span<float> out) {
            std::copy_n(all->begin() + first, out.size(), out.begin());
          }};
}

class ExpertsLayer final : public host::LoopLayer {
 public:
  ExpertsLayer(const Experts& op, DataType input)
      : op_(is_8_bit(input) ? std::get<Experts>(host::with_rounded_weights(op, input)) : op), input_(input) {
    for (const Expert& expert : op.experts) marks_.push_back(mark_of(expert));
    // Large ones are read again in every run.
    if (cost_of(op).weights > std::int64_t{4096} * 4096) return;
    for (Expert& expert : op_.experts) expert = {held_in_memory(expert.gate_up), held_in_memory(expert.down)};
  }

 private:
  struct Visit {
    std::int64_t row;
    float weight;
  };

  [[nodiscard]] host::DispatchRow dispatched(const Operands& operands, std::int64_t row) const {
    return {operands.input, row, op_.width, op_.top_k, input_};
  }

  /// The outputs of one expert, a row for each visit.
  [[nodiscard]] std::vector<float> outputs_of(const Expert& expert, std::span<const Visit> visits,
                                              const Operands& operands) const {
    const std::int64_t inner_width = op_.inner_width;
    std::vector<float> rows(visits.size() * op_.width);
    for (std::size_t visit = 0; visit < visits.size(); ++visit) {
      const host::DispatchRow row = dispatched(operands, visits[visit].row);
      widen(row.elements(), row.format(), std::span(rows).subspan(visit * op_.width, op_.width));
    }
    const std::vector<float> gate_up = product_of_few(rows, expert.gate_up, op_.width);
    std::vector<float> inner(visits.size() * inner_width);
    for (std::size_t visit = 0; visit < visits.size(); ++visit) {
      const float* gate = &gate_up[visit * 2 * inner_width];
      const std::span values(&inner[visit * inner_width], inner_width);
      for (int i = 0; i < inner_width; ++i)
        values[i] = gate[i] / (1 + std::exp(-gate[i])) * gate[inner_width + i];
      if (is_8_bit(input_)) round_to(host::row_format(values, input_), values);
    }
    return product_of_few(inner, expert.down, inner_width);
  }

  void run(const Shape& shape, const Operands& operands) const override {
    const std::int64_t pitch = op_.width + receipt_columns;
    const std::span output(static_cast<float*>(operands.output), shape.rows * pitch);
    std::ranges::fill(output, 0);
    std::vector<std::vector<Visit>> visits(op_.experts.size());
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      const host::DispatchRow arrived = dispatched(operands, row);
      const std::uint64_t row_checksum = arrived.checksum();
      std::uint64_t receipts = 0;
      std::size_t served = 0;
      for (const Pick& pick : arrived.picks()) {
        const std::int64_t slot = std::int64_t{pick.expert} - op_.first_expert;
        if (slot < 0 || slot >= std::ssize(visits) || served == visits.size()) continue;
        visits[slot].push_back({row, pick.weight});
        receipts += receipt_of(row_checksum, marks_[slot]);
        ++served;
      }
      host::spell_receipts(receipts, output.subspan(row * pitch + op_.width).first<receipt_columns>());
      operands.tally->picks += served;
      if (served > 0 && row / (shape.rows / op_.ranks) != op_.rank) ++operands.tally->visitors;
    }
    for (std::size_t slot = 0; slot < visits.size(); ++slot) {
      if (visits[slot].empty()) continue;
      ++operands.tally->experts;
      const std::vector<float> results = outputs_of(op_.experts[slot], visits[slot], operands);
      for (const float* result = results.data(); const auto& [row, weight] : visits[slot]) {
        for (int i = 0; i < op_.width; ++i) output[row * pitch + i] += weight * *result++;
      }
    }
  }

  Experts op_;
  DataType input_;
  std::vector<std::uint32_t> marks_;
};

}  // namespace

std::unique_ptr<Layer> load(const Experts& op, DataType input) {
  return std::make_unique<ExpertsLayer>(op, input);
}

}  // namespace hpinfer::kernels::reference

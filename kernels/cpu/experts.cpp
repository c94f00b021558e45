// The picks are sorted by expert, and then three loops follow: gate and up, down, and the sum of each row's
// picks. In the first two a task is some slabs of one expert, so only the weights of picked experts are read.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/cpu/layers.hpp"
#include "kernels/cpu/slab_matrices.hpp"
#include "kernels/cpu/vector_math.hpp"
#include "kernels/host/dispatch_row.hpp"
#include "kernels/host/host_backend.hpp"
#include "kernels/host/parallel_for.hpp"
#include "kernels/host/thread_count.hpp"

namespace hpinfer::kernels::cpu {
namespace {

/// The columns of gate and up alternate in runs of this length, so that a slab has both of each pair.
constexpr std::int64_t gate_run = 16;
constexpr std::int64_t expert_tasks_per_thread = 16;

HPINFER_VECTOR_CLONES void gate_runs(std::span<const float> sums, float* __restrict out) {
  for (std::size_t run = 0; run < sums.size() / (2 * gate_run); ++run) {
    const float* gate = &sums[2 * run * gate_run];
#pragma omp simd
    for (std::int64_t i = 0; i < gate_run; ++i)
      out[run * gate_run + i] = vector_silu(gate[i]) * gate[gate_run + i];
  }
}

HPINFER_VECTOR_CLONES void add_weighted(const float* values, float weight, float* __restrict sums,
                                        int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) sums[i] += weight * values[i];
}

/// A pick that is served here. Visits are numbered in the order of the rows.
struct Visit {
  std::int32_t row;
  std::int32_t slot;
  float weight;
};

/// Visits to one expert that go through a product together.
struct VisitBlock {
  std::int64_t slot;
  std::span<const std::int32_t> visits;
};

/// Who visits which expert in one run.
struct Itinerary {
  std::vector<Visit> visits;
  std::vector<std::int32_t> first_visits;  ///< by row, and one more
  std::vector<std::int32_t> by_expert;
  std::vector<VisitBlock> blocks;  ///< the longest first
};

class ExpertsLayer final : public Layer {
 public:
  ExpertsLayer(const Experts& op, const Context& context)
      : op_(op),
        held_(std::ssize(op.experts)),
        type_(context.formats.input.type),
        wide_(context.formats.wide),
        threads_(context.threads()),
        gate_up_({held_, op.width, 2 * op.inner_width}, type_, gate_up_columns(op), *context.device),
        down_({held_, op.inner_width, op.width}, type_, down_columns(op), *context.device),
        workspace_bytes_(std::max(gate_up_.workspace_bytes(), down_.workspace_bytes())) {
    for (const Expert& expert : op.experts) marks_.push_back(mark_of(expert));
    op_.experts.clear();
  }

  [[nodiscard]] std::size_t scratch_bytes(const Shape& shape) const override {
    return threads_ * workspace_bytes_ + inner_bytes(shape) + most_visits(shape) * result_bytes();
  }

  [[nodiscard]] Launch prepare(const Shape& shape, const Operands& operands, Stream& /*stream*/) override {
    gate_up_.prepare(shape.rows);
    down_.prepare(shape.rows);
    return on_host([this, shape, operands] { run(shape, operands); });
  }

 private:
  static SlabMatrices::ColumnReader gate_up_columns(const Experts& op) {
    return [&op](std::int64_t slot, std::int64_t column, std::span<float> out) {
      const std::int64_t run = column / gate_run;
      const std::int64_t row = run % 2 * op.inner_width + run / 2 * gate_run + column % gate_run;
      op.experts[slot].gate_up.read(row * op.width, out);
    };
  }

  static SlabMatrices::ColumnReader down_columns(const Experts& op) {
    return [&op](std::int64_t slot, std::int64_t column, std::span<float> out) {
      op.experts[slot].down.read(column * op.inner_width, out);
    };
  }

  [[nodiscard]] std::int64_t most_visits(const Shape& shape) const {
    return shape.rows * std::min<std::int64_t>(op_.top_k, held_);
  }
  [[nodiscard]] std::size_t inner_bytes(const Shape& shape) const {
    return aligned(most_visits(shape) * op_.inner_width * sizeof(float));
  }
  [[nodiscard]] std::size_t result_bytes() const { return op_.width * size_of(wide_); }

  [[nodiscard]] host::DispatchRow dispatched(const Operands& operands, std::int64_t row) const {
    return {operands.input, row, op_.width, op_.top_k, type_};
  }

  [[nodiscard]] Itinerary find_visits(const Shape& shape, const Operands& operands) const {
    Itinerary found;
    found.visits.reserve(most_visits(shape));
    found.first_visits.resize(shape.rows + 1);
    for (int row = 0; row < shape.rows; ++row) {
      host::for_each_served(dispatched(operands, row), op_.first_expert, held_,
                            [&](std::int64_t slot, float weight) {
                              found.visits.push_back({row, static_cast<std::int32_t>(slot), weight});
                            });
      found.first_visits[row + 1] = static_cast<std::int32_t>(found.visits.size());
      const bool is_visitor = row / (shape.rows / op_.ranks) != op_.rank;
      if (is_visitor && found.first_visits[row + 1] > found.first_visits[row]) ++operands.tally->visitors;
    }
    operands.tally->picks += found.visits.size();
    return found;
  }

  /// Only damaged rows give an expert more visits than `shape` has rows, and there are no plans for those.
  void form_blocks(const Shape& shape, Itinerary& itinerary, ExpertTally& tally) const {
    std::vector<std::int64_t> starts(held_ + 1);
    for (const Visit& visit : itinerary.visits) ++starts[visit.slot + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    itinerary.by_expert.resize(itinerary.visits.size());
    std::vector<std::int64_t> next = starts;
    for (std::int32_t number = 0; const Visit& visit : itinerary.visits)
      itinerary.by_expert[next[visit.slot]++] = number++;

    const std::int64_t longest = std::min<std::int64_t>(shape.rows, SlabMatrices::most_rows);
    for (std::int64_t slot = 0; slot < held_; ++slot) {
      const std::int64_t count = starts[slot + 1] - starts[slot];
      const std::int64_t parts = (count + longest - 1) / longest;
      const std::int32_t* first = itinerary.by_expert.data() + starts[slot];
      for (std::int64_t part = 0; part < parts; ++part)
        itinerary.blocks.push_back(
            {slot, {first + count * part / parts, first + count * (part + 1) / parts}});
      if (count > 0) ++tally.experts;
    }
    std::ranges::sort(itinerary.blocks, std::greater(),
                      [](const VisitBlock& block) { return block.visits.size(); });
  }

  /// `place(visit, work, row)` puts a visit's input into the workspace, and `take(visit, first_column, sums)`
  /// gets each part of its product.
  void multiply_blocks(const SlabMatrices& matrices, std::span<const VisitBlock> blocks, void* scratch,
                       const auto& place, const auto& take) const {
    if (blocks.empty()) return;
    const std::int64_t slabs = matrices.slabs();
    const std::int64_t parts =
        std::clamp<std::int64_t>(threads_ * expert_tasks_per_thread / std::ssize(blocks), 1, slabs);
    host::parallel_for(std::ssize(blocks) * parts, [&](std::int64_t task) {
      const auto& [slot, visits] = blocks[task / parts];
      const std::int64_t part = task % parts;
      const std::int64_t rows = std::ssize(visits);
      const SlabMatrices::Workspace work =
          matrices.workspace(static_cast<std::byte*>(scratch) + host::thread_index() * workspace_bytes_);
      for (std::int64_t row = 0; row < rows; ++row) place(visits[row], work, row);
      for (std::int64_t slab = slabs * part / parts; slab < slabs * (part + 1) / parts; ++slab) {
        matrices.multiply(work, rows, slot, slab);
        for (std::int64_t row = 0; row < rows; ++row)
          take(visits[row], matrices.first_column(slab), matrices.sums(work, row, slab));
      }
    });
  }

  void run_gate_up(const Itinerary& itinerary, const Operands& operands, float* inner) const {
    const auto place = [&](std::int64_t visit, const SlabMatrices::Workspace& work, std::int64_t row) {
      const host::DispatchRow arrived = dispatched(operands, itinerary.visits[visit].row);
      std::memcpy(gate_up_.place_row(work, row, arrived.format().scale), arrived.elements(),
                  op_.width * size_of(type_));
    };
    const auto take = [&](std::int64_t visit, std::int64_t column, std::span<const float> sums) {
      gate_runs(sums, inner + visit * op_.inner_width + column / 2);
    };
    multiply_blocks(gate_up_, itinerary.blocks, operands.scratch, place, take);
  }

  void run_down(const Itinerary& itinerary, const Operands& operands, const float* inner,
                std::byte* results) const {
    const auto place = [&](std::int64_t visit, const SlabMatrices::Workspace& work, std::int64_t row) {
      const std::span values(inner + visit * op_.inner_width, op_.inner_width);
      const Format format = host::row_format(values, type_);
      narrow(values, format, down_.place_row(work, row, format.scale));
    };
    const auto take = [&](std::int64_t visit, std::int64_t column, std::span<const float> sums) {
      narrow(sums, wide_, results + visit * result_bytes() + column * size_of(wide_));
    };
    multiply_blocks(down_, itinerary.blocks, operands.scratch, place, take);
  }

  void write_return_row(const Itinerary& itinerary, const Operands& operands, const std::byte* results,
                        std::int64_t row) const {
    const std::int64_t first = itinerary.first_visits[row];
    const std::int64_t end = itinerary.first_visits[row + 1];
    const std::uint64_t row_checksum = first < end ? dispatched(operands, row).checksum() : 0;
    std::vector<float> sums(op_.width + receipt_columns);
    std::vector<float> result(op_.width);
    std::uint64_t receipts = 0;
    for (std::int64_t visit = first; visit < end; ++visit) {
      widen(results + visit * result_bytes(), wide_, result);
      add_weighted(result.data(), itinerary.visits[visit].weight, sums.data(), op_.width);
      receipts += receipt_of(row_checksum, marks_[itinerary.visits[visit].slot]);
    }
    host::spell_receipts(receipts, std::span(sums).last<receipt_columns>());
    narrow(sums, wide_, static_cast<std::byte*>(operands.output) + row * sums.size() * size_of(wide_));
  }

  void run(const Shape& shape, const Operands& operands) const {
    Itinerary itinerary = find_visits(shape, operands);
    form_blocks(shape, itinerary, *operands.tally);
    std::byte* const after_workspaces =
        static_cast<std::byte*>(operands.scratch) + threads_ * workspace_bytes_;
    auto* const inner = reinterpret_cast<float*>(after_workspaces);
    std::byte* const results = after_workspaces + inner_bytes(shape);
    run_gate_up(itinerary, operands, inner);
    run_down(itinerary, operands, inner, results);
    host::parallel_rows(shape.rows, op_.top_k * op_.width,
                        [&](std::int64_t row) { write_return_row(itinerary, operands, results, row); });
  }

  Experts op_;  ///< without its experts
  std::int64_t held_;
  DataType type_;
  DataType wide_;
  std::int64_t threads_;
  SlabMatrices gate_up_;
  SlabMatrices down_;
  std::size_t workspace_bytes_;
  std::vector<std::uint32_t> marks_;
};

}  // namespace

std::unique_ptr<Layer> load(const Experts& op, const Context& context) {
  return std::make_unique<ExpertsLayer>(op, context);
}

}  // namespace hpinfer::kernels::cpu

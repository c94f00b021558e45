#include "kernels/cuda/experts_problem.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {
namespace {

/// Hands out aligned arrays, one after the other. Without memory it only counts.
struct ScratchCursor {
  std::byte* memory;
  std::size_t used;

  template <class T>
  T* take(std::size_t count) {
    const std::size_t offset = std::exchange(used, used + aligned(count * sizeof(T)));
    return memory == nullptr ? nullptr : reinterpret_cast<T*>(memory + offset);
  }
};

}  // namespace

void require_routable(int width, int experts, int top_k) {
  if (width % 16 == 0 && experts >= 1 && experts <= most_experts && top_k >= 1 && top_k <= most_top_k) return;
  throw std::invalid_argument(
      fmt::format("the CUDA backend takes 1 to {} experts, 1 to {} picks and widths that are multiples of "
                  "16, not {}, {} and {}",
                  most_experts, most_top_k, experts, top_k, width));
}

std::int64_t ExpertsProblem::expected_picks() const {
  return std::clamp<std::int64_t>(std::int64_t{rows} * top_k * experts / all_experts, 1, most_picks());
}

std::int64_t ExpertsProblem::likely_picks() const {
  return std::min(most_picks(), expected_picks() * 5 / 4 + 8);
}

ExpertsProblem problem_of(const Experts& op, const Formats& formats, const Shape& shape) {
  const ExpertsProblem problem{.type = formats.input.type,
                               .wide = formats.wide,
                               .rows = shape.rows,
                               .width = op.width,
                               .inner_width = op.inner_width,
                               .top_k = op.top_k,
                               .experts = static_cast<int>(op.experts.size()),
                               .all_experts = op.all_experts};
  // Kernels count positions, and the 16-byte chunks of a product's factors, in 31 bits.
  constexpr std::size_t most_bytes = std::size_t{16} << 30U;
  const std::size_t inner_bytes = op.inner_width * size_of(problem.type);
  if (std::max({problem.rows * problem.dispatch_bytes(), problem.most_picks() * inner_bytes,
                2 * inner_bytes * op.width}) >= most_bytes)
    throw std::invalid_argument("the CUDA backend takes a product of experts whose factors are under 16 GiB");
  return problem;
}

std::string GroupedProblem::key() const {
  return fmt::format("experts {} {} {}x{} to {} top {} with {} of {}{}", gated() ? "gate_up" : "down",
                     name_of(type), rows, depth(), channels(), top_k, experts, all_experts,
                     processors_suffix(processors));
}

ExpertsScratch::ExpertsScratch(const ExpertsProblem& problem, void* scratch) {
  const std::size_t picks = problem.most_picks();
  const std::size_t inner_elements = picks * problem.inner_width;
  ScratchCursor own{static_cast<std::byte*>(scratch), workspace_bytes};
  starts = own.take<int>(problem.experts + 1);
  block_counts = own.take<int>(most_sorting_blocks * problem.experts);
  for (int list = 0; list < tile_lists; ++list)
    lists[list] = {own.take<int>(1), own.take<ExpertTile>(picks / tile_height(list) + problem.experts)};
  served = own.take<ServedPick>(picks);
  trial_tally = own.take<ExpertTally>(1);
  source_rows = own.take<int>(picks);
  row_scales = own.take<float>(picks);
  inner_scales = own.take<float>(picks);
  inner = own.take<std::byte>(inner_elements * size_of(problem.wide));
  results = own.take<std::byte>(
      std::max(picks * problem.width * size_of(problem.wide), problem.rows * problem.dispatch_bytes()));
  ScratchCursor library = own;
  rounded_inner = own.take<std::byte>(is_8_bit(problem.type) ? inner_elements : 0);
  gathered = library.take<std::byte>(picks * problem.width * size_of(problem.type));
  bare_sums = library.take<std::byte>(2 * inner_elements * size_of(problem.wide));
  bytes = own.used;
  bytes_with_library = library.used;
}

GroupedProduct::GroupedProduct(const GroupedProblem& problem, const Arguments& arguments)
    : GroupedProblem(problem) {
  const ExpertsScratch scratch(problem, arguments.operands.scratch);
  const GroupedProblem gate_up{problem, Projection::gate_up};
  const std::int64_t earlier_tensors = gated() ? 0 : experts;
  const std::byte* const inner = is_8_bit(type) ? scratch.rounded_inner : scratch.inner;
  input = gated() ? static_cast<const std::byte*>(arguments.operands.input) : inner;
  input_pitch = gated() ? dispatch_bytes() : inner_width * size_of(type);
  expert_weights = static_cast<const std::byte*>(arguments.weight) +
                   earlier_tensors * gate_up.weights_of_one() * size_of(type);
  output = gated() ? scratch.inner : scratch.results;
  starts = scratch.starts;
  source_rows = scratch.source_rows;
  lists = scratch.lists;
  input_scales = gated() ? scratch.row_scales : scratch.inner_scales;
  if (is_8_bit(type)) weight_scales = arguments.scales.sums + earlier_tensors * gate_up.scales_of_one();
}

}  // namespace hpinfer::kernels::cuda

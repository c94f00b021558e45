// `Experts` with its shape filled in, its two grouped products, and where they find things.
//
// The picks that are served here get positions, sorted by expert. Both products have a row for each position.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "kernels/cuda/plan.hpp"
#include "kernels/formats.hpp"
#include "kernels/routing.hpp"

namespace hpinfer::kernels::cuda {

/// Throws beyond the limits of routing.hpp, by which kernels size their shared memory and align their loads.
void require_routable(int width, int experts, int top_k);

/// It does not say which experts are here, so that all ranks share their plans.
struct ExpertsProblem {
  DataType type = DataType::fp16;  ///< of both factors
  DataType wide = DataType::fp16;
  int rows = 0;
  int width = 0;
  int inner_width = 0;
  int top_k = 0;
  int experts = 0;
  int all_experts = 0;
  int processors = 0;  ///< as in `ConvProblem`

  [[nodiscard]] constexpr int picks_per_row() const { return std::min(top_k, experts); }
  [[nodiscard]] constexpr std::int64_t most_picks() const { return std::int64_t{rows} * picks_per_row(); }
  /// With even routing, and all rows in use.
  [[nodiscard]] std::int64_t expected_picks() const;
  /// What grids are made for. Their blocks go round again if there are more picks.
  [[nodiscard]] std::int64_t likely_picks() const;
  [[nodiscard]] constexpr std::size_t dispatch_bytes() const {
    return dispatch_row_bytes(width, top_k, type);
  }
  [[nodiscard]] std::int64_t weights() const { return std::int64_t{3} * experts * width * inner_width; }
};

ExpertsProblem problem_of(const Experts& op, const Formats& formats, const Shape& shape);

enum class Projection : std::uint8_t { gate_up, down };

/// `Arguments::weight` has gate_up of all experts and then down of all, and `Scales::sums` has their scales.
/// The output is wide: silu(gate) * up, or the expert's result.
struct GroupedProblem : ExpertsProblem {
  Projection projection = Projection::gate_up;

  [[nodiscard]] constexpr bool gated() const { return projection == Projection::gate_up; }
  [[nodiscard]] constexpr int depth() const { return gated() ? width : inner_width; }
  [[nodiscard]] constexpr int channels() const { return gated() ? 2 * inner_width : width; }
  [[nodiscard]] constexpr int out_columns() const { return gated() ? inner_width : width; }
  [[nodiscard]] constexpr std::int64_t weights_of_one() const { return std::int64_t{channels()} * depth(); }
  /// In 8 bits. The channels of a tensor in fp8 share their scale.
  [[nodiscard]] constexpr int scales_of_one() const { return type == DataType::fp8 ? 1 : channels(); }
  /// In which a library writes bare sums. Those of 8-bit elements would overflow fp16.
  [[nodiscard]] constexpr DataType sum_type() const { return is_8_bit(type) ? DataType::bf16 : type; }
  [[nodiscard]] std::string key() const;
};

/// Adjacent positions of one expert.
struct alignas(16) ExpertTile {
  int expert;
  int first;
  int count;

  /// A row past the end stands for the last, so that a load for it needs no branch.
  [[nodiscard]] constexpr int position(int row) const { return first + std::min(row, count - 1); }
};

/// The positions, cut into tiles of at most a certain height.
struct TileList {
  int* count = nullptr;
  ExpertTile* tiles = nullptr;
};

constexpr int tile_lists = 3;
constexpr int tile_height(int list) { return list == 0 ? 8 : 64 * list; }

/// One of a row's picks.
struct alignas(8) ServedPick {
  int position;  ///< negative after the row's last
  float weight;
};

constexpr int most_sorting_blocks = 128;

/// The scratch memory, after the workspace.
struct ExpertsScratch {
  ExpertsScratch(const ExpertsProblem& problem, void* scratch);

  int* starts;        ///< [experts + 1]: each one's first position
  int* block_counts;  ///< [blocks of the sort][experts]
  std::array<TileList, tile_lists> lists;
  ServedPick* served;  ///< [rows][picks_per_row]
  ExpertTally* trial_tally;
  // By position.
  int* source_rows;
  float* row_scales;
  float* inner_scales;
  std::byte* inner;
  std::byte* results;        ///< in a trial, the dispatch rows lie here at first
  std::byte* rounded_inner;  ///< in 8 bits
  // Only for a library's gate_up, in the place of `rounded_inner`.
  std::byte* gathered;
  std::byte* bare_sums;

  std::size_t bytes;
  std::size_t bytes_with_library;
};

/// A `GroupedProblem` with its addresses filled in.
struct GroupedProduct : GroupedProblem {
  GroupedProduct(const GroupedProblem& problem, const Arguments& arguments);

  /// Kernels take the channels in runs of 16. In gate_up, a run is eight gates and the ups that go with them.
  [[nodiscard]] constexpr int weight_row(int channel) const {
    return gated() ? channel / 8 % 2 * inner_width + channel / 16 * 8 + channel % 8 : channel;
  }
  [[nodiscard]] constexpr const std::byte* weights_of(int expert, int row) const {
    return expert_weights + (std::int64_t{expert} * channels() + row) * depth() * size_of(type);
  }
  [[nodiscard]] constexpr int input_row(int position) const {
    return gated() ? source_rows[position] : position;
  }
  [[nodiscard]] constexpr const std::byte* input_of(int position) const {
    return input + input_row(position) * input_pitch;
  }

  const std::byte* input;
  std::int64_t input_pitch;
  const std::byte* expert_weights;
  void* output;
  const int* starts;
  const int* source_rows;
  std::array<TileList, tile_lists> lists;
  // In 8 bits.
  const float* input_scales;             ///< by position
  const float* weight_scales = nullptr;  ///< [experts][scales_of_one]
};

}  // namespace hpinfer::kernels::cuda

// A few rows times a large bf16 or int8 matrix, at the speed of memory. oneDNN's kernel reads the matrix as a
// single stream with no prefetch, which is much slower.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/device.hpp"

namespace hpinfer::kernels::cpu {

inline constexpr std::int64_t most_panel_columns = 64;
inline constexpr std::int64_t amx_panel_columns = 32;
inline constexpr std::int64_t panel_depth_step = 16;

/// Weights as oneDNN packs them: [depth][columns] words, each of two or four elements of its column.
struct Panel {
  const std::uint32_t* weights = nullptr;
  const std::uint32_t* next = nullptr;  ///< the panel to prefetch at the end
  std::int64_t depth = 0;               ///< a multiple of `panel_depth_step`
};

using PanelRow = std::array<float, most_panel_columns>;

/// sums = input * panel, where `input` is [sums.size()][depth] words.
using PanelProduct = void (*)(const std::uint32_t* input, const Panel& panel, std::span<PanelRow> sums);

/// For panels of either width. Null but for bf16 and int8, and on a CPU without their AVX-512 instructions.
PanelProduct find_panel_product(DataType type, std::int64_t columns);

}  // namespace hpinfer::kernels::cpu

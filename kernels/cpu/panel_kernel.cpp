#include "kernels/cpu/panel_kernel.hpp"

namespace hpinfer::kernels::cpu {

PanelKernel find_panel_kernel(const Layout& packed, DataType type) {
  constexpr int most_rows_beside_amx = 4;
  if (packed.get_dims().front() * size_of(type) % (panel_depth_step * sizeof(std::uint32_t)) != 0) return {};
  // In int8 a correction follows the panels, so the layouts are compared by their parts.
  const auto is_packed_as = [&](Tag tag) {
    const Layout panels = layout(packed.get_dims(), type, tag);
    return packed.get_strides() == panels.get_strides() &&
           packed.get_inner_blks() == panels.get_inner_blks() &&
           packed.get_inner_idxs() == panels.get_inner_idxs();
  };
  const auto kernel_for = [type](std::int64_t columns, int most_rows) -> PanelKernel {
    const PanelProduct product = find_panel_product(type, columns);
    return {product, columns, product != nullptr ? most_rows : 0};
  };
  if (is_packed_as(is_8_bit(type) ? Tag::BA16a64b4a : Tag::BA16a64b2a))
    return kernel_for(most_panel_columns, most_panel_rows);
  if (is_packed_as(is_8_bit(type) ? Tag::BA16a32b4a : Tag::BA16a32b2a))
    return kernel_for(amx_panel_columns, most_rows_beside_amx);
  return {};
}

}  // namespace hpinfer::kernels::cpu

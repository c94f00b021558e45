// Whether our own kernel can read a matrix that oneDNN has packed.
#pragma once

#include "kernels/cpu/panel_product.hpp"
#include "kernels/cpu/primitive.hpp"

namespace hpinfer::kernels::cpu {

/// With more, arithmetic is the limit, and oneDNN is faster.
inline constexpr int most_panel_rows = 12;

struct PanelKernel {
  PanelProduct product = nullptr;
  std::int64_t columns = 0;  ///< of a panel
  int most_rows = 0;         ///< for which it beats oneDNN; 0 if there is no kernel
};

/// `packed` is the layout of weights [depth][columns], for inputs in `type`.
PanelKernel find_panel_kernel(const Layout& packed, DataType type);

}  // namespace hpinfer::kernels::cpu

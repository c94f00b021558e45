#include "kernels/cpu/panel_product.hpp"

namespace hpinfer::kernels::cpu {

PanelProduct find_panel_product(DataType /*type*/, std::int64_t /*columns*/) { return nullptr; }

}  // namespace hpinfer::kernels::cpu

#include "kernels/cpu/page_kernel.hpp"

namespace hpinfer::kernels::cpu {

std::unique_ptr<PageKernel> find_bf16_kernel(const Formats& /*formats*/, int /*head_size*/, float /*scale*/) {
  return nullptr;
}

}  // namespace hpinfer::kernels::cpu

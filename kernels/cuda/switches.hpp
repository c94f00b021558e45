// HPINFER_DISABLE turns parts of the backend off, so that a fault can be traced to one of them.
#pragma once

#include <cstdint>
#include <string>

namespace hpinfer::kernels::cuda {

/// Early starts, and the families of plans.
enum class Feature : std::uint8_t {
  early_starts,
  cudnn_conv,
  cudnn_attention,
  cudnn_experts,
  cublaslt,
  few_rows,
  warp_tiles,
  warpgroup_tiles,
  flash
};

// Both throw BadSetting if the variable holds an unknown name.
bool is_disabled(Feature feature);
/// Their names, between commas; empty if there are none.
std::string disabled_features();

}  // namespace hpinfer::kernels::cuda

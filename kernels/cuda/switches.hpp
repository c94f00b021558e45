// HPINFER_DISABLE turns parts of the backend off, so that a fault can be traced to one of them.
// HPINFER_ENABLE turns on kernels that have not yet passed on a GPU.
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
  flash,
  sub_batches
};

/// The tuner cannot see a race, so these compete only on request. One that has passed becomes a `Feature`.
enum class UnprovenKernel : std::uint8_t {
  pooled_stem,
  bottleneck,
  gated_product,
  rotated_product,
  fp8_flash,
  library_passes
};

// All throw BadSetting if their variable holds an unknown name.
bool is_disabled(Feature feature);
bool is_enabled(UnprovenKernel kernel);
/// Their names, between commas; empty if there are none.
std::string disabled_features();
std::string enabled_kernels();

}  // namespace hpinfer::kernels::cuda

// The product of a gate and its `up`, with the SiLU in its finish.
#include "kernels/cuda/finish.cuh"
#include "kernels/cuda/fused_products.hpp"
#include "kernels/cuda/paired_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

struct GatedFinish {
  /// The index of its first output.
  using Row = std::int64_t;

  [[nodiscard]] __device__ Row row_at(int row) const { return Row{row} * width; }

  template <class Wide>
  __device__ void store(Row row, int channel, const Pack& gate, Pack up) const {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) up[i] *= silu(gate[i]);
    store_output<Wide>(up, output, row + channel);
  }

  int width;
  Output output;
};

}  // namespace

Candidates gated_product_plans(const ConvProblem& product, const Output& output, const DeviceInfo& gpu) {
  const int width = product.out_channels / 2;
  return PairedPlans(product, width, GatedFinish{width, output}, gpu).plans();
}

}  // namespace hpinfer::kernels::cuda

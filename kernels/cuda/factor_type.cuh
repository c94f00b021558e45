// From the type of a product's factors to the C++ types that its kernels use.
#pragma once

#include "kernels/cuda/kernel.cuh"

namespace hpinfer::kernels::cuda {

template <DataType Type>
using WideOf = std::conditional_t<Type == DataType::fp32, float,
                                  std::conditional_t<Type == DataType::bf16, __nv_bfloat16, __half>>;
/// As `load_factors` takes it.
template <DataType Type>
using ElementOf = std::conditional_t<is_8_bit(Type), std::uint8_t, WideOf<Type>>;

template <DataType Type>
struct FactorType {};

/// Calls `use` with the `FactorType` of `type`. It takes uint8 for int8.
template <class Use>
void with_factor_type(DataType type, const Use& use) {
  if (type == DataType::fp32)
    use(FactorType<DataType::fp32>{});
  else if (type == DataType::fp16)
    use(FactorType<DataType::fp16>{});
  else if (type == DataType::bf16)
    use(FactorType<DataType::bf16>{});
  else if (type == DataType::fp8)
    use(FactorType<DataType::fp8>{});
  else
    use(FactorType<DataType::int8>{});
}

}  // namespace hpinfer::kernels::cuda

#include "kernels/cpu/vector_rotation.hpp"

namespace hpinfer::kernels::cpu {

Bf16Turn find_bf16_turn(const Rotary& /*rotary*/, std::int64_t /*head_size*/) { return nullptr; }

}  // namespace hpinfer::kernels::cpu

#pragma once

#include <cstdint>

namespace hpinfer::kernels {

/// How rows pass between the ranks that share a model.
enum class ExchangeKind : std::uint8_t { all_reduce, all_gather, reduce_scatter, send, receive };

}  // namespace hpinfer::kernels

#pragma once

#include <cstddef>

#include "kernels/device.hpp"
#include "kernels/exchange_kind.hpp"

namespace hpinfer::kernels {

/// An `Exchange` of one bucket, as an engine hands it to a group of ranks.
struct ExchangeCall {
  ExchangeKind kind = ExchangeKind::all_reduce;
  const void* input = nullptr;  ///< a part; in a reduce-scatter one for each rank, and in a receive none
  void* output = nullptr;       ///< a part; in an all-gather one for each rank, and in a send none
  std::size_t part_bytes = 0;
  DataType type = DataType::fp32;  ///< of the elements that are summed
};

}  // namespace hpinfer::kernels

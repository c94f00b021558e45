// The rows of routing.hpp, as kernels read and write them.
#pragma once

#include "kernels/checksum.hpp"
#include "kernels/cuda/kernel.cuh"
#include "kernels/routing.hpp"

namespace hpinfer::kernels::cuda {

/// Of a kernel whose blocks take one row at a time.
constexpr int routed_row_threads = 256;

/// A checksum or receipts, in the type that the shuffles take.
using Digest = unsigned long long;

/// What follows a dispatch row's elements. Only the first `dispatch_trailer_bytes` exist.
struct DispatchTrailer {
  float scale;
  std::array<Pick, most_top_k> picks;
};
static_assert(sizeof(DispatchTrailer) == sizeof(float) + most_top_k * sizeof(Pick));

/// What 16 bytes add to their row's checksum.
__device__ inline Digest checksum_of_chunk(const uint4& words, int chunk) {
  return checksum_term(words.x, 4 * chunk) + checksum_term(words.y, 4 * chunk + 1) +
         checksum_term(words.z, 4 * chunk + 2) + checksum_term(words.w, 4 * chunk + 3);
}

/// The last columns of a return row.
__device__ inline Pack spelled(Digest receipts) {
  static_assert(receipt_columns == pack_size);
  Pack columns;
#pragma unroll
  for (unsigned i = 0; i < receipt_columns; ++i)
    columns[i] = static_cast<float>(static_cast<std::uint8_t>(receipts >> (8 * i)));
  return columns;
}

}  // namespace hpinfer::kernels::cuda

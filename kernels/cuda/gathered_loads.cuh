// How a tile's factors get into shared memory, where its rows and its channels' weights may lie anywhere.
#pragma once

#include "kernels/cuda/tile_loads.cuh"

namespace hpinfer::kernels::cuda {

/// In place of the start of a row or channel that a tile does not have.
constexpr int absent_start = -1;

/// A thread copies one chunk of every (`Threads` / 8)th row. Distances are in chunks.
template <int Rows, int Channels, int Threads>
class GatheredLoads {
 public:
  /// The functions give the start of each of the tile's rows and channels.
  template <class RowStart, class ChannelStart>
  __device__ GatheredLoads(const void* input, const void* weights, int chunks, const RowStart& row_start,
                           const ChannelStart& channel_start)
      : input_(static_cast<const uint4*>(input)),
        weights_(static_cast<const uint4*>(weights)),
        chunks_(chunks) {
#pragma unroll
    for (int i = 0; i < Rows / row_step; ++i) rows_[i] = row_start(own_row(i));
#pragma unroll
    for (int i = 0; i < Channels / row_step; ++i) channels_[i] = channel_start(channel_of_row(own_row(i)));
  }

  __device__ void begin(int slab, Shared stage) const {
    const int chunk = slab * slab_chunks + threadIdx.x % slab_chunks;
    const Shared to = stage + swizzled(own_row(0), threadIdx.x % slab_chunks);
    copy(to, input_, rows_, chunk);
    copy(to + Rows * slab_bytes, weights_, channels_, chunk);
  }

 private:
  static constexpr int row_step = Threads / slab_chunks;

  __device__ static int own_row(int i) { return threadIdx.x / slab_chunks + i * row_step; }

  template <std::size_t Count>
  __device__ void copy(Shared to, const uint4* from, const std::array<int, Count>& starts, int chunk) const {
#pragma unroll
    for (std::size_t i = 0; i < Count; ++i)
      begin_copy(to + i * row_step * slab_bytes, from + (starts[i] + chunk),
                 chunk < chunks_ && starts[i] != absent_start);
  }

  const uint4* input_;
  const uint4* weights_;
  int chunks_;
  std::array<int, Rows / row_step> rows_;
  std::array<int, Channels / row_step> channels_;
};

}  // namespace hpinfer::kernels::cuda

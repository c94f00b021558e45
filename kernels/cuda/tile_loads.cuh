// How a tile's factors get into shared memory, a slab of 128 bytes of the depth at a time.
//
// A convolution is a matrix product whose rows are the windows of the output pixels. They are gathered on the
// way, 16 bytes at a time, with zeros for the padding.
#pragma once

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/plan.hpp"
#include "kernels/cuda/problems.hpp"

namespace hpinfer::kernels::cuda {

constexpr int slab_bytes = 128;
constexpr int slab_chunks = slab_bytes / sizeof(uint4);
constexpr int widest_window = 15;

/// Divides by multiplying. It is exact for quotients below 2^24 and dividends below 2^40 / divisor.
struct Divisor {
  explicit Divisor(int divisor) : value(divisor), inverse((1ULL << 40U) / divisor + 1) {}

  [[nodiscard]] constexpr int into(unsigned dividend) const {
    return static_cast<int>(dividend * inverse >> 40U);
  }

  int value;
  std::uint64_t inverse;
};

/// A problem in the terms of its tiles. Distances are in chunks of 16 bytes.
struct Tiling {
  Tiling(const ConvProblem& problem, int tile_rows, int tile_channels)
      : p(problem),
        rows(p.out_pixels()),
        pixel_chunks(p.in_channels / sizeof(uint4)),
        kernel(p.kernel),
        out_size(p.out_size),
        depth_chunks(p.kernel * p.kernel * pixel_chunks.value),
        // Neighbouring blocks share the larger factor, which then comes from memory once.
        rows_first(rows < p.out_channels),
        first_tiles(rows_first ? ceil_div(rows, tile_rows) : ceil_div(p.out_channels, tile_channels)) {}

  [[nodiscard]] constexpr int slabs() const { return ceil_div(depth_chunks, slab_chunks); }

  ConvProblem p;
  int rows;
  Divisor pixel_chunks;
  Divisor kernel;
  Divisor out_size;
  int depth_chunks;
  bool rows_first;
  Divisor first_tiles;
};

/// Which of 64 channels goes into a row of the tile. In the sums, a lane then has 16 adjacent channels.
constexpr int channel_of_row(int row) {
  return row / 64 * 64 + row % 8 / 2 * 16 + row % 64 / 8 * 2 + row % 2;
}

/// A thread copies one chunk of every (`Threads` / 8)th row.
template <int Rows, int Channels, int Threads>
class TileLoads {
 public:
  __device__ TileLoads(const Tiling& tiling, const Arguments& arguments, int first_row, int first_channel)
      : tiling_(tiling),
        input_(static_cast<const uint4*>(arguments.operands.input)),
        weights_(static_cast<const uint4*>(arguments.weight)),
        first_channel_(first_channel) {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) windows_[i] = window_of(first_row + own_row(i));
  }

  /// The stage holds the rows, and then the channels' weights.
  __device__ void begin(int slab, Shared stage) const {
    const ConvProblem& p = tiling_.p;
    const int chunk = slab * slab_chunks + threadIdx.x % slab_chunks;
    const bool in_depth = chunk < tiling_.depth_chunks;
    const Shared to = stage + swizzled(own_row(0), threadIdx.x % slab_chunks);
    if (p.kernel == 1) {
      copy_rows<false>(to, chunk, in_depth ? tap_bits(0, 0) : no_tap);
    } else {
      const int tap = tiling_.pixel_chunks.into(chunk);
      const int y = tiling_.kernel.into(tap);
      copy_rows<true>(to, chunk + y * (p.in_size - p.kernel) * tiling_.pixel_chunks.value,
                      in_depth ? tap_bits(y, tap - y * p.kernel) : no_tap);
    }
#pragma unroll
    for (int i = 0; i < Channels / row_step; ++i) {
      const int channel = first_channel_ + channel_of_row(own_row(i));
      begin_copy(to + (Rows + i * row_step) * slab_bytes, weights_ + (channel * tiling_.depth_chunks + chunk),
                 in_depth && channel < p.out_channels);
    }
  }

 private:
  static constexpr int row_step = Threads / slab_chunks;
  static constexpr int own_rows = Rows / row_step;
  static constexpr unsigned no_tap = 1U << 31U;

  struct Window {
    int start;        ///< of its top left pixel, which may be padding
    unsigned inside;  ///< a bit for each of its columns that lies in the image, and from 16 on for its rows
  };

  __device__ static int own_row(int i) { return threadIdx.x / slab_chunks + i * row_step; }
  __device__ static unsigned tap_bits(unsigned y, unsigned x) { return (1U << (16U + y)) | (1U << x); }

  [[nodiscard]] __device__ Window window_of(int row) const {
    const ConvProblem& p = tiling_.p;
    if (row >= tiling_.rows) return {0, 0};
    if (p.is_matrix_product()) return {row * tiling_.pixel_chunks.value, tap_bits(0, 0)};
    const int line = tiling_.out_size.into(row);
    const int sample = tiling_.out_size.into(line);
    const int top = (line - sample * p.out_size) * p.stride - p.padding;
    const int left = (row - line * p.out_size) * p.stride - p.padding;
    const auto inside = [&](int first) {
      const unsigned begin = std::max(-first, 0);
      const unsigned end = std::clamp(p.in_size - first, 0, int{p.kernel});
      return ((1U << end) - 1) & ~((1U << begin) - 1);
    };
    return {((sample * p.in_size + top) * p.in_size + left) * tiling_.pixel_chunks.value,
            (inside(top) << 16U) | inside(left)};
  }

  template <bool Again>
  __device__ void copy_rows(Shared to, int offset, unsigned tap) const {
#pragma unroll
    for (int i = 0; i < own_rows; ++i)
      begin_copy<Again>(to + i * row_step * slab_bytes, input_ + (windows_[i].start + offset),
                        (windows_[i].inside & tap) == tap);
  }

  const Tiling& tiling_;
  const uint4* input_;
  const uint4* weights_;
  int first_channel_;
  std::array<Window, own_rows> windows_;
};

}  // namespace hpinfer::kernels::cuda

// How a tile's sums become its outputs, in registers. A lane has runs of 16 adjacent channels.
#pragma once

#include "kernels/cuda/finish.cuh"
#include "kernels/cuda/tile_sums.cuh"

namespace hpinfer::kernels::cuda {

template <DataType Type, int Strips, int Channels>
class TileFinish {
 public:
  /// `first_row` is the warp's. An 8-bit residual is on its way from now on, while the sums are taken.
  __device__ TileFinish(const Tiling& tiling, const Arguments& arguments, int first_row, int first_channel)
      : tiling_(tiling),
        arguments_(arguments),
        first_row_(first_row + threadIdx.x % warp_size / 4),
        first_channel_(first_channel + threadIdx.x % 4 * run) {
    if (!tiling.p.residual || !is_8_bit(tiling.p.residual_type)) return;
#pragma unroll
    for (int block = 0; block < blocks; ++block)
#pragma unroll
      for (int row = 0; row < rows; ++row)
        if (holds(row, block))
          residuals_[block][row] =
              static_cast<const uint4*>(arguments.operands.residual)[place(row, block) / run];
  }

  __device__ void store(const WarpSums<Type, Strips, Channels>& sums) const {
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      if (!holds(0, block)) return;
      const int channel = first_channel_ + 64 * block;
      const Values scales = load_values(arguments_.scales.sums + channel);
      const Values bias =
          tiling_.p.bias ? load_values(static_cast<const __half*>(arguments_.bias) + channel) : Values{};
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        if (!holds(row, block)) continue;
        Values values;
#pragma unroll
        for (int i = 0; i < run; ++i)
          values[i / 8][i % 8] = static_cast<float>(sums[row / 2][8 * block + i / 2][row % 2 * 2 + i % 2]) *
                                     scales[i / 8][i % 8] +
                                 bias[i / 8][i % 8];
        if (tiling_.p.residual) add_residual(values, row, block);
        activate(values);
        store_values(values, place(row, block));
      }
    }
  }

 private:
  static constexpr int run = 16;
  static constexpr int rows = 2 * Strips;
  static constexpr int blocks = Channels / 64;
  using Values = std::array<Pack, 2>;

  [[nodiscard]] __device__ int row_at(int row) const { return first_row_ + row / 2 * 64 + row % 2 * 8; }
  [[nodiscard]] __device__ bool holds(int row, int block) const {
    return row_at(row) < tiling_.rows && first_channel_ + 64 * block < tiling_.p.out_channels;
  }
  [[nodiscard]] __device__ std::uint64_t place(int row, int block) const {
    return std::int64_t{row_at(row)} * tiling_.p.out_channels + first_channel_ + 64 * block;
  }

  /// `type`, with what cannot follow this input ruled out for the compiler. Signed pixels may lead to fp8.
  __device__ static DataType byte_type(DataType type) {
    if (Type == DataType::fp8 || (Type == DataType::int8 && type == DataType::fp8)) return DataType::fp8;
    return type == DataType::int8 ? DataType::int8 : DataType::uint8;
  }

  template <class T>
  __device__ static Values load_values(const T* from) {
    return {load_pack(from, pack_size, true), load_pack(from + pack_size, pack_size, true)};
  }

  __device__ void add_residual(Values& values, int row, int block) const {
    if (is_8_bit(tiling_.p.residual_type)) {
      const uint4 bits = residuals_[block][row];
      const std::array words{bits.x, bits.y, bits.z, bits.w};
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const Four elements = elements_of(byte_type(tiling_.p.residual_type), words[word]);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          values[word / 2][word % 2 * 4 + i] += arguments_.scales.residual * elements[i];
      }
    } else {
      const Values residual =
          load_values(static_cast<const __half*>(arguments_.operands.residual) + place(row, block));
#pragma unroll
      for (int i = 0; i < run; ++i) values[i / 8][i % 8] += residual[i / 8][i % 8];
    }
  }

  __device__ void activate(Values& values) const {
    if (tiling_.p.activation == Activation::relu) {
#pragma unroll
      for (int i = 0; i < run; ++i) values[i / 8][i % 8] = fmaxf(values[i / 8][i % 8], 0.0F);
    } else if (tiling_.p.activation == Activation::gelu) {
#pragma unroll
      for (int i = 0; i < run; ++i) values[i / 8][i % 8] = gelu(values[i / 8][i % 8]);
    }
  }

  __device__ void store_values(const Values& values, std::uint64_t at) const {
    void* output = arguments_.operands.output;
    if (!is_8_bit(tiling_.p.output_type)) {
      store_pack(values[0], static_cast<__half*>(output) + at, pack_size, true);
      store_pack(values[1], static_cast<__half*>(output) + at + pack_size, pack_size, true);
      return;
    }
    const auto word = [&, factor = arguments_.scales.output_factor](const Pack& pack, int i) {
      return word_of(byte_type(tiling_.p.output_type),
                     {pack[i] * factor, pack[i + 1] * factor, pack[i + 2] * factor, pack[i + 3] * factor});
    };
    static_cast<uint4*>(output)[at / run] = {word(values[0], 0), word(values[0], 4), word(values[1], 0),
                                             word(values[1], 4)};
  }

  const Tiling& tiling_;
  const Arguments& arguments_;
  int first_row_;
  int first_channel_;
  std::array<std::array<uint4, rows>, blocks> residuals_{};
};

}  // namespace hpinfer::kernels::cuda

// The product of Q, K and V, whose finish turns Q and K and writes K and V to the cache.
#include <angles.cuh>
#include <numbers>

#include "kernels/cuda/fused_products.hpp"
#include "kernels/cuda/paged_task.cuh"
#include "kernels/cuda/paired_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

/// Takes whole turns off. A turn is held in two parts, so that thousands of them lose no accuracy.
__device__ float within_half_a_turn(float angle) {
  constexpr double turn = 2 * std::numbers::pi;
  constexpr auto coarse = static_cast<float>(turn);
  const float turns = rintf(angle * static_cast<float>(1 / turn));
  return fmaf(-turns, static_cast<float>(turn - coarse), fmaf(-turns, coarse, angle));
}

struct RotatedFinish {
  struct Row {
    int row = 0;
    int position = -1;  ///< in its sequence; negative in an unused row
    int page = 0;
  };

  [[nodiscard]] __device__ Row row_at(int row) const {
    const std::int32_t* starts = p.operands.starts;
    if (row >= starts[p.shape.samples]) return {row};
    const int sample = p.shape.longest == 1 ? row : sample_of_row(row, starts, p.shape.samples);
    const int position = p.operands.past[sample] + row - starts[sample];
    return {row, position, p.operands.pages[sample * p.pages_per_sample + position / page_tokens]};
  }

  /// Among the queries, and in the attention's output.
  [[nodiscard]] __device__ std::int64_t index_of(const Row& row, int channel) const {
    return std::int64_t{row.row} * p.heads * p.head_size + channel;
  }
  [[nodiscard]] __device__ CachedPack cached_at(const Row& row, int head, int column) const {
    const bool is_value = head >= p.heads + p.kv_heads;
    return {row.page, head - p.heads - (is_value ? p.kv_heads : 0), is_value, row.position % page_tokens,
            column};
  }

  template <class Wide>
  __device__ void store(const Row& row, int channel, Pack firsts, Pack partners) const {
    const int head = channel / p.head_size;
    const int column = channel - head * p.head_size;
    if (row.position >= 0 && head < p.heads + p.kv_heads) turn(row.position, column, firsts, partners);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Pack& pack = half == 0 ? firsts : partners;
      const std::int64_t index = index_of(row, channel + half * p.pairs);
      if (head >= p.heads) {
        if (row.position >= 0) store_in_cache<Wide>(p, pack, cached_at(row, head, column + half * p.pairs));
      } else if (row.position >= 0) {
        store_pack(pack, static_cast<Wide*>(p.queries) + index, pack_size, true);
      } else {
        store_output<Wide>(Pack{}, p.output, index);
      }
    }
  }

  __device__ void turn(int position, int first_pair, Pack& firsts, Pack& partners) const {
    const Pack frequencies = load_pack(p.frequencies + first_pair, pack_size, true);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const auto [sine, cosine] = quick_sine_and_cosine(within_half_a_turn(position * frequencies[i]));
      const float first = firsts[i];
      firsts[i] = first * cosine - partners[i] * sine;
      partners[i] = partners[i] * cosine + first * sine;
    }
  }

  Paged p;
};

/// The grid is (rows, blocks of a row), with a thread for each element.
__global__ void collect_rotated_rows(RotatedFinish finish, int channels, void* rows) {
  const Paged& p = finish.p;
  const int channel = blockIdx.y * blockDim.x + threadIdx.x;
  if (channel >= channels) return;
  const RotatedFinish::Row row = finish.row_at(blockIdx.x);
  const int head = channel / p.head_size;
  const auto take = [](DataType type, void* tensor, std::int64_t index) {
    const float element = load_element(type, tensor, index);
    store_element(0, type, tensor, index);
    return element;
  };
  float value = 0;
  if (row.position >= 0 && head < p.heads) {
    value = take(p.type, p.queries, finish.index_of(row, channel));
  } else if (row.position >= 0) {
    const CachedPack cached = finish.cached_at(row, head, channel % p.head_size / pack_size * pack_size);
    void* pack =
        is_8_bit(p.cache_type) ? static_cast<void*>(cached.address<Fp8>(p)) : cached.address<__half>(p);
    const float scale = cached.is_value ? p.cache_scales.value_scale : p.cache_scales.key_scale;
    value = scale * take(p.cache_type, pack, channel % pack_size);
  }
  store_element(value, p.type, rows, std::int64_t{blockIdx.x} * channels + channel);
}

}  // namespace

Candidates rotated_product_plans(const ConvProblem& product, const Paged& paged, const DeviceInfo& gpu) {
  if (paged.interleaved || 2 * paged.pairs != paged.head_size || paged.query_gain != nullptr) return {};
  return PairedPlans(product, paged.pairs, RotatedFinish{paged}, gpu).plans();
}

void collect_rotated(const Paged& paged, void* rows, Stream& stream) {
  const int channels = (paged.heads + 2 * paged.kv_heads) * paged.head_size;
  launch("collect_rotated_rows", collect_rotated_rows, by_rows(paged.shape.rows, channels, 256), stream,
         RotatedFinish{paged}, channels, rows);
}

}  // namespace hpinfer::kernels::cuda

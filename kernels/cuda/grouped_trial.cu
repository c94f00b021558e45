// What the plans of a grouped product are checked and timed on. The batch at hand will not do: its rows may
// be unused, or may all pick the same experts.
#include "kernels/cuda/dispatch_row.cuh"
#include "kernels/cuda/dots.cuh"
#include "kernels/cuda/elements.hpp"
#include "kernels/cuda/grouped_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

__device__ int trial_expert(const ExpertsProblem& p, RandomKey key, int row, int place) {
  if (row > 1 && row == p.rows - 1) return no_expert;
  const int expert = row == 0 ? p.experts - 1 - place * ceil_div(p.experts, p.top_k)
                              : static_cast<int>(random_below(key, place, p.all_experts));
  return expert == 1 && p.experts > 2 ? 0 : expert;
}

/// A block for each row.
__global__ void draw_rows(ExpertsProblem p, std::byte* rows) {
  const int row = blockIdx.x;
  const RandomKey key = RandomKey{}.with(row);
  std::byte* to = rows + row * p.dispatch_bytes();
  // The values are as large as a norm's. In 8 bits the elements fill their range, and the rows' scales
  // differ.
  const float deviation = is_8_bit(p.type) ? 32.0F : 1.0F;
  for (int column = threadIdx.x; column < p.width; column += blockDim.x)
    store_element(deviation * random_bell(key, most_top_k + column), p.type, to, column);
  auto* trailer = reinterpret_cast<DispatchTrailer*>(to + p.width * size_of(p.type));
  if (threadIdx.x == 0) trailer->scale = is_8_bit(p.type) ? static_cast<float>(2 + row % 3) / 96 : 1;
  if (const int place = threadIdx.x; place < p.top_k)
    trailer->picks[place] = {trial_expert(p, key, row, place), 1};
}

/// A warp for each spot.
template <DataType Type>
__global__ void multiply_spots(const __grid_constant__ GroupedProduct g, Spots spots, float* values) {
  const int spot = grid_thread() / warp_size;
  if (spot >= spots.count()) return;
  const int position = spots[spot] / g.out_columns();
  const int column = spots[spot] % g.out_columns();
  const int expert = expert_at(position, g.starts, g.experts);
  const auto sum_of = [&](int row) {
    const float sum =
        lane_sum(partial_dot(Type, reinterpret_cast<const ElementOf<Type>*>(g.input_of(position)),
                             reinterpret_cast<const ElementOf<Type>*>(g.weights_of(expert, row)), g.depth()));
    if (!is_8_bit(Type)) return sum;
    return sum * g.input_scales[position] *
           g.weight_scales[std::int64_t{expert} * g.scales_of_one() + row % g.scales_of_one()];
  };
  float value = sum_of(column);
  if (g.gated()) value = silu(value) * sum_of(g.inner_width + column);
  if (threadIdx.x % warp_size == 0) values[spot] = value;
}

}  // namespace

void draw_trial_rows(const ExpertsProblem& problem, void* rows, Stream& stream) {
  launch("draw_rows", draw_rows,
         {dim3(problem.rows), dim3(threads_for(packs_in(problem.width), routed_row_threads))}, stream,
         problem, static_cast<std::byte*>(rows));
}

void multiply_at_spots(const GroupedProduct& product, int picks, float* values, Stream& stream) {
  const Spots spots{std::int64_t{picks} * product.out_columns()};
  with_factor_type(product.type, [&]<DataType Type>(FactorType<Type>) {
    launch("multiply_spots", multiply_spots<Type>, striding(spots.count() * warp_size), stream, product,
           spots, values);
  });
}

}  // namespace hpinfer::kernels::cuda

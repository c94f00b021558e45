// The passes over all positions before, between and after the grouped products. A block takes a row at a
// time.
#include "kernels/cuda/dispatch_row.cuh"
#include "kernels/cuda/grouped_product.cuh"

namespace hpinfer::kernels::cuda {
namespace {

Geometry by_positions(const ExpertsProblem& p, int items) {
  return Geometry{dim3(p.likely_picks()), dim3(threads_for(items, routed_row_threads))}.started_early();
}

template <class Take>
__device__ void for_own_positions(const int* starts, int experts, const Take& take) {
  await_earlier_kernels();
  const int picks = starts[experts];
  for (int position = blockIdx.x; position < picks; position += gridDim.x) take(std::int64_t{position});
}

__global__ void gather_positions(const __grid_constant__ GroupedProduct g, int chunks, uint4* to) {
  for_own_positions(g.starts, g.experts, [&](std::int64_t position) {
    const auto* from = reinterpret_cast<const uint4*>(g.input_of(position));
    for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x)
      to[position * chunks + chunk] = from[chunk];
  });
}

template <DataType Type>
__global__ void finish_positions(const __grid_constant__ GroupedProduct g, const void* sums) {
  using BareSum = std::conditional_t<is_8_bit(Type), __nv_bfloat16, WideOf<Type>>;
  for_own_positions(g.starts, g.experts, [&](std::int64_t position) {
    const int expert = is_8_bit(Type) ? expert_at(position, g.starts, g.experts) : 0;
    const float factor = row_factor<Type>(g, expert, position);
    const BareSum* row = static_cast<const BareSum*>(sums) + position * g.channels();
    for (int channel = threadIdx.x * run_channels; channel < g.channels();
         channel += blockDim.x * run_channels) {
      const auto load = [&](int first) { return load_pack(row + g.weight_row(first), pack_size, true); };
      const std::array halves{load(channel), load(channel + pack_size)};
      RunSums run;
#pragma unroll
      for (int i = 0; i < run_channels; ++i) run[i] = halves[i / pack_size][i % pack_size];
      store_run<Type>(g, expert, position, channel, factor, run);
    }
  });
}

__global__ void round_positions(ExpertsProblem p, const __grid_constant__ ExpertsScratch scratch) {
  for_own_positions(scratch.starts, p.experts, [&](std::int64_t position) {
    const std::int64_t first = position * p.inner_width;
    const __half* row = reinterpret_cast<const __half*>(scratch.inner) + first;
    const float scale = scale_for_row(row, p.inner_width, p.type);
    for (int column = threadIdx.x * pack_size; column < p.inner_width; column += blockDim.x * pack_size)
      store_bytes(load_pack(row + column, pack_size, true), 1 / scale, p.type, scratch.rounded_inner,
                  first + column);
    if (threadIdx.x == 0) scratch.inner_scales[position] = scale;
  });
}

}  // namespace

void gather_picks(const GroupedProduct& product, void* to, Stream& stream) {
  const int chunks = product.depth() * size_of(product.type) / sizeof(uint4);
  launch("gather_positions", gather_positions, by_positions(product, chunks), stream, product, chunks,
         static_cast<uint4*>(to));
}

void finish_bare_sums(const GroupedProduct& product, const void* sums, Stream& stream) {
  with_factor_type(product.type, [&]<DataType Type>(FactorType<Type>) {
    launch("finish_positions", finish_positions<Type>,
           by_positions(product, product.channels() / run_channels), stream, product, sums);
  });
}

void round_inner_rows(const ExpertsProblem& problem, void* scratch, Stream& stream) {
  launch("round_positions", round_positions, by_positions(problem, packs_in(problem.inner_width)), stream,
         problem, ExpertsScratch(problem, scratch));
}

}  // namespace hpinfer::kernels::cuda

// Attention on packed rows of Q, K and V as a cuDNN graph.
#pragma once

#include "kernels/cuda/cudnn_graph.hpp"

namespace hpinfer::kernels::cuda::cudnn {

template <class T>
Tensor index_array(Graph& graph, int samples, T* RaggedIndex::* array) {
  constexpr bool offsets = std::is_same_v<T, std::int64_t>;
  auto tensor = graph.input({{offsets ? samples + 1 : samples, 1, 1, 1}, {1, 1, 1, 1}},
                            [=](const Arguments& arguments) -> const void* {
                              return RaggedIndex::in(arguments.operands.scratch, samples).*array;
                            });
  tensor->set_data_type(offsets ? fe::DataType_t::INT64 : fe::DataType_t::INT32);
  return tensor;
}

/// Q, K and V are views of the one input, which differ only in their first address.
inline void add_nodes(Graph& graph, const AttentionProblem& p) {
  const auto rows_of = [&](std::int64_t row_stride) {
    return Layout{{p.samples, p.heads, p.longest, p.head_size},
                  {p.longest * row_stride, p.head_size, row_stride, 1}};
  };
  std::array<Tensor, 3> qkv;
  for (std::size_t part = 0; part < qkv.size(); ++part) {
    qkv[part] = graph.input(rows_of(3 * p.width()), past(input_of, part * p.width() * size_of(p.type)));
    qkv[part]->set_ragged_offset(index_array(graph, p.samples, &RaggedIndex::input_offsets));
  }
  const auto options = fe::graph::SDPA_attributes()
                           .set_generate_stats(false)
                           .set_attn_scale(p.scale)
                           .set_padding_mask(true)
                           .set_seq_len_q(index_array(graph, p.samples, &RaggedIndex::lengths))
                           .set_seq_len_kv(index_array(graph, p.samples, &RaggedIndex::lengths));
  const Tensor result = graph.sdpa(qkv[0], qkv[1], qkv[2], options)[0];
  graph.output(result, rows_of(p.width()), p.type);
  result->set_ragged_offset(index_array(graph, p.samples, &RaggedIndex::output_offsets));
}

}  // namespace hpinfer::kernels::cuda::cudnn

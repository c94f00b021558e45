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

/// What attention in fp8 needs on the device besides the op's own scales. Each lies on a multiple of 16
/// bytes.
struct Fp8AttentionScalars {
  /// The weights of a softmax are at most 1, and would leave most of fp8's range unused.
  alignas(16) float weight_factor = 256;
  alignas(16) float weight_scale = 1 / weight_factor;
  // cuDNN reports these, and nothing reads them.
  alignas(16) float largest_weight = 0;
  alignas(16) float largest_output = 0;
};

inline Tensor attend_in_fp8(Graph& graph, const std::array<Tensor, 3>& qkv,
                            const fe::graph::SDPA_attributes& options, const Fp8AttentionScalars* on_device) {
  const Layout single = nhwc(1, 1, 1);
  const auto scalar = [&](Address address) {
    Tensor result = graph.input(single, std::move(address), DataType::fp32);
    result->set_alignment(sizeof(float));
    return result;
  };
  const auto member = [=](float Fp8AttentionScalars::* which) -> Address {
    return [=](const Arguments&) { return &(on_device->*which); };
  };
  const std::array scales{scalar(sum_scales_of), scalar(sum_scales_of), scalar(sum_scales_of),
                          scalar(member(&Fp8AttentionScalars::weight_scale))};
  const std::array factors{scalar(member(&Fp8AttentionScalars::weight_factor)),
                           scalar(past(sum_scales_of, sizeof(float)))};
  const auto [result, statistics, largest_weight, largest_output] = graph.sdpa_fp8(
      qkv[0], qkv[1], qkv[2], scales[0], scales[1], scales[2], scales[3], factors[0], factors[1], options);
  graph.output(largest_weight, single, DataType::fp32, member(&Fp8AttentionScalars::largest_weight));
  graph.output(largest_output, single, DataType::fp32, member(&Fp8AttentionScalars::largest_output));
  return result;
}

/// Q, K and V are views of the one input, which differ only in their first address.
inline void add_nodes(Graph& graph, const AttentionProblem& p, const Fp8AttentionScalars* on_device) {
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
  const Tensor result = p.type == DataType::fp8 ? attend_in_fp8(graph, qkv, options, on_device)
                                                : graph.sdpa(qkv[0], qkv[1], qkv[2], options)[0];
  graph.output(result, rows_of(p.width()), p.type);
  result->set_ragged_offset(index_array(graph, p.samples, &RaggedIndex::output_offsets));
}

}  // namespace hpinfer::kernels::cuda::cudnn

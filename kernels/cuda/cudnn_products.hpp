// Convolutions and matrix products as cuDNN graphs.
#pragma once

#include "kernels/cuda/cudnn_graph.hpp"

namespace hpinfer::kernels::cuda::cudnn {

using Pointwise = fe::PointwiseMode_t;

enum class Operation : std::uint8_t { convolution, matmul };

/// Adds the parts of one `ConvProblem` to a graph.
class ProductNodes {
 public:
  ProductNodes(Graph& graph, const ConvProblem& problem, Operation operation)
      : graph_(graph), p_(problem), operation_(operation) {}

  /// cuDNN multiplies no unsigned bytes, but it can make them signed as it loads them.
  [[nodiscard]] Tensor input() const {
    if (reads_signed_copy(p_))
      return graph_.input(pixels(p_.in_size + 2 * p_.padding, p_.in_channels), input_of, DataType::int8);
    const Layout layout = pixels(p_.in_size, p_.in_channels);
    Tensor elements = graph_.input(layout, input_of);
    if (p_.type != DataType::uint8) return elements;
    static constexpr float shift = -unsigned_shift;
    Tensor shifted = graph_.apply(Pointwise::ADD, elements, scalar([](const Arguments&) { return &shift; }));
    shifted->set_data_type(fe::DataType_t::INT8).set_dim(layout.dims).set_stride(layout.strides);
    return shifted;
  }

  /// The values of the sums, for the output channels from `first_channel` on.
  [[nodiscard]] Tensor values(const Tensor& input, std::size_t first_channel = 0) const {
    const std::size_t filter_bytes = p_.weights() / p_.out_channels * size_of(p_.type);
    Tensor result = sums(input, past(&Arguments::weight, first_channel * filter_bytes));
    if (!is_8_bit(p_.type)) return result;
    const auto floats = [&](const Address& address) {
      return by_channel(past(address, first_channel * sizeof(float)), DataType::fp32);
    };
    if (p_.type == DataType::uint8) {
      result = graph_.apply(Pointwise::ADD, result,
                            floats([](const Arguments& arguments) { return arguments.scales.shift_sums; }));
    }
    return graph_.apply(Pointwise::MUL, result, floats(sum_scales_of));
  }

  /// Precompiled engines match only this order, with the bias in the output's type.
  [[nodiscard]] Tensor finished(Tensor result) const {
    if (p_.residual) {
      Tensor residual = like_output([](const Arguments& arguments) { return arguments.operands.residual; },
                                    p_.residual_type);
      if (is_8_bit(p_.residual_type)) {
        residual =
            graph_.apply(Pointwise::MUL, residual,
                         scalar([](const Arguments& arguments) { return &arguments.scales.residual; }));
      }
      result = graph_.apply(Pointwise::ADD, result, residual);
    }
    if (p_.bias) result = graph_.apply(Pointwise::ADD, result, by_channel(&Arguments::bias, p_.bias_type()));
    if (p_.activation == Activation::relu) return graph_.apply(Pointwise::RELU_FWD, result);
    return p_.activation == Activation::gelu ? graph_.apply(Pointwise::GELU_APPROX_TANH_FWD, result) : result;
  }

  [[nodiscard]] Tensor like_output(Address address, DataType type) const {
    return graph_.input(output_layout(), std::move(address), type);
  }

  void write(Tensor result, DataType type) const {
    if (is_8_bit(type)) {
      result =
          graph_.apply(Pointwise::MUL, result,
                       scalar([](const Arguments& arguments) { return &arguments.scales.output_factor; }));
    }
    graph_.output(result, output_layout(), type);
  }

 private:
  [[nodiscard]] bool is_matmul() const { return operation_ == Operation::matmul; }

  [[nodiscard]] Layout pixels(int size, int channels) const {
    return is_matmul() ? matrix(p_.out_pixels(), channels) : nhwc(p_.samples, size, channels);
  }
  [[nodiscard]] Layout output_layout() const { return pixels(p_.out_size, p_.out_channels); }

  [[nodiscard]] Tensor by_channel(Address address, DataType type) const {
    return graph_.input(is_matmul() ? matrix(1, p_.out_channels) : nhwc(1, 1, p_.out_channels),
                        std::move(address), type);
  }

  [[nodiscard]] Tensor scalar(Address address) const {
    return graph_.host_scalar(output_layout().dims.size(), std::move(address));
  }

  [[nodiscard]] Tensor sums(const Tensor& input, Address weight) const {
    const DataType type = weight_type(p_.type);
    const auto sum_type = type == DataType::int8 ? fe::DataType_t::INT32 : fe::DataType_t::FLOAT;
    Tensor result;
    if (is_matmul()) {
      result = graph_.matmul(
          input,
          graph_.input(transposed_weights(1, p_.in_channels, p_.out_channels), std::move(weight), type),
          fe::graph::Matmul_attributes().set_compute_data_type(sum_type));
    } else {
      const int padding = reads_signed_copy(p_) ? 0 : p_.padding;
      result = graph_.conv_fprop(
          input, graph_.input(nhwc(p_.out_channels, p_.kernel, p_.in_channels), std::move(weight), type),
          fe::graph::Conv_fprop_attributes()
              .set_compute_data_type(sum_type)
              .set_padding({padding, padding})
              .set_stride({p_.stride, p_.stride})
              .set_dilation({1, 1}));
    }
    const Layout layout = output_layout();
    result->set_data_type(sum_type).set_dim(layout.dims).set_stride(layout.strides);
    return result;
  }

  Graph& graph_;
  ConvProblem p_;
  Operation operation_;
};

inline void add_nodes(Graph& graph, const ConvProblem& problem) {
  // A matmul has more engines that are compiled at run time, which in 8 bits are the only ones.
  const bool as_matmul = problem.is_matrix_product() && is_8_bit(problem.type);
  const ProductNodes nodes(graph, problem, as_matmul ? Operation::matmul : Operation::convolution);
  nodes.write(nodes.finished(nodes.values(nodes.input())), problem.output_type);
}

inline void add_nodes(Graph& graph, const GatedProblem& problem, UpValues up_values) {
  const ProductNodes nodes(graph, half_of(problem), Operation::matmul);
  const Tensor input = nodes.input();
  const Tensor gate = graph.apply(Pointwise::SWISH_FWD, nodes.values(input));
  const Tensor up =
      up_values == UpValues::computed
          ? nodes.values(input, problem.width())
          : nodes.like_output([](const Arguments& arguments) { return arguments.operands.wide_output; },
                              problem.product.output_type);
  nodes.write(graph.apply(Pointwise::MUL, gate, up), problem.output_type);
}

/// `boundaries` is the number of entries of `Operands::starts` that cuDNN reads.
inline void add_nodes(Graph& graph, const GroupedProblem& p, int boundaries) {
  const Tensor rows = graph.input(matrix(p.most_picks(), p.depth()), input_of);
  const Tensor weights =
      graph.input(transposed_weights(p.experts, p.depth(), p.channels()), &Arguments::weight);
  const Tensor starts = graph.input({{boundaries, 1, 1}, {1, 1, 1}},
                                    [](const Arguments& arguments) { return arguments.operands.starts; });
  starts->set_data_type(fe::DataType_t::INT32);
  const Tensor sums = graph.moe_grouped_matmul(
      rows, weights, starts, nullptr, nullptr,
      fe::graph::Moe_grouped_matmul_attributes().set_mode(fe::MoeGroupedMatmulMode_t::NONE));
  graph.output(sums, matrix(p.most_picks(), p.channels()), p.sum_type());
}

}  // namespace hpinfer::kernels::cuda::cudnn

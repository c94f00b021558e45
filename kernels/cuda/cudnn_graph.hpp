// A cuDNN graph that knows where its tensors lie. Only cudnn.cpp includes this and the other cudnn_*.hpp.
#pragma once

#include <cudnn_frontend.h>
#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "kernels/cuda/libraries.hpp"

namespace hpinfer::kernels::cuda::cudnn {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Sizes = std::vector<std::int64_t>;

inline void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("{}: {}", call, cudnnGetErrorString(status)));
}

inline void require(fe::error_t status, const char* call) {
  if (status.is_bad()) throw Unfit(fmt::format("cuDNN {}: {}", call, status.get_message()));
}

inline fe::DataType_t cudnn_type(DataType type) {
  if (type == DataType::fp32) return fe::DataType_t::FLOAT;
  if (type == DataType::fp8) return fe::DataType_t::FP8_E4M3;
  if (type == DataType::int8) return fe::DataType_t::INT8;
  if (type == DataType::uint8) return fe::DataType_t::UINT8;
  return type == DataType::fp16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
}

/// Where a tensor lies when a plan runs.
using Address = std::function<const void*(const Arguments&)>;

inline const void* input_of(const Arguments& arguments) { return arguments.operands.input; }
inline const void* output_of(const Arguments& arguments) { return arguments.operands.output; }
inline const void* sum_scales_of(const Arguments& arguments) { return arguments.scales.sums; }

/// `bytes` after `address`.
inline Address past(Address address, std::size_t bytes) {
  return [address = std::move(address), bytes](const Arguments& arguments) -> const void* {
    return static_cast<const std::byte*>(address(arguments)) + bytes;
  };
}

struct Layout {
  Sizes dims;
  Sizes strides;
};

/// cuDNN takes dimensions in the order N, C, H, W whatever the layout.
inline Layout nhwc(std::int64_t count, std::int64_t size, std::int64_t channels) {
  return {{count, channels, size, size}, {size * size * channels, 1, size * channels, channels}};
}

inline Layout matrix(std::int64_t rows, std::int64_t columns) {
  return {{1, rows, columns}, {rows * columns, columns, 1}};
}

/// `count` times [channels][depth], as the second factor of a product.
inline Layout transposed_weights(std::int64_t count, std::int64_t depth, std::int64_t channels) {
  return {{count, depth, channels}, {depth * channels, 1, depth}};
}

/// A tensor's ID is its place in `addresses_`, plus 1.
class Graph : public fe::graph::Graph {
 public:
  Graph(DataType type, int compute_capability, int processors) {
    if (processors > 0) set_sm_count(processors);
    // Nodes copy these settings as they are added.
    set_sm_version(compute_capability);
    set_io_data_type(cudnn_type(type));
    set_intermediate_data_type(fe::DataType_t::FLOAT);
    set_compute_data_type(fe::DataType_t::FLOAT);
  }

  Tensor input(const Layout& layout, Address address) {
    return place(tensor(fe::graph::Tensor_attributes()), layout, std::move(address));
  }

  Tensor input(const Layout& layout, Address address, DataType type) {
    Tensor result = input(layout, std::move(address));
    result->set_data_type(cudnn_type(type));
    return result;
  }

  /// A float on the host, which is read when the plan is launched.
  Tensor host_scalar(std::size_t dimensions, Address address) {
    const Sizes ones(dimensions, 1);
    Tensor result = input({ones, ones}, std::move(address), DataType::fp32);
    result->set_is_pass_by_value(true);
    return result;
  }

  void output(const Tensor& result, const Layout& layout, DataType type, Address address = output_of) {
    place(result, layout, std::move(address))->set_output(true).set_data_type(cudnn_type(type));
  }

  template <class... Tensors>
  Tensor apply(fe::PointwiseMode_t op, const Tensors&... operands) {
    return pointwise(operands..., fe::graph::Pointwise_attributes().set_mode(op));
  }

  /// Whether the plan has been left in by the `deselect` calls.
  bool allows(std::int64_t plan) { return plans.check_support_at_index(plan).is_good(); }

  bool is_precompiled(std::int64_t plan) const {
    std::vector<fe::BehaviorNote_t> notes;
    require(get_behavior_notes_for_plan_at_index(plan, notes), "get_behavior_notes_for_plan_at_index");
    return std::ranges::count(notes, fe::BehaviorNote_t::RUNTIME_COMPILATION) == 0;
  }

  void run(cudnnHandle_t handle, std::int64_t plan, const Arguments& arguments, Stream& stream) const {
    std::unordered_map<std::int64_t, void*> pointers;
    for (std::size_t i = 0; i < addresses_.size(); ++i)
      pointers[i + 1] = const_cast<void*>(addresses_[i](arguments));
    check_cudnn(cudnnSetStream(handle, static_cast<cudaStream_t>(stream.native())), "cudnnSetStream");
    require(execute_plan_at_index(handle, pointers, arguments.operands.scratch, plan),
            "execute_plan_at_index");
  }

 private:
  Tensor place(Tensor placed, const Layout& layout, Address address) {
    addresses_.push_back(std::move(address));
    placed->set_uid(addresses_.size()).set_dim(layout.dims).set_stride(layout.strides);
    return placed;
  }

  std::vector<Address> addresses_;
};

}  // namespace hpinfer::kernels::cuda::cudnn

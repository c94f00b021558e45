// Convolutions, attention and grouped products as cuDNN graphs. The frontend is slow to compile, so only this
// file includes it.
#include <cudnn_frontend.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "kernels/cuda/libraries.hpp"
#include "kernels/cuda/owned.hpp"

namespace hpinfer::kernels::cuda {
namespace {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Sizes = std::vector<std::int64_t>;

// How far down the list of cuDNN's heuristics the tuner looks.
constexpr std::size_t most_precompiled = 12;
constexpr std::size_t most_compiled_at_run_time = 2;

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("{}: {}", call, cudnnGetErrorString(status)));
}

void require(fe::error_t status, const char* call) {
  if (status.is_bad()) throw Unfit(fmt::format("cuDNN {}: {}", call, status.get_message()));
}

fe::DataType_t cudnn_type(DataType type) {
  if (type == DataType::fp32) return fe::DataType_t::FLOAT;
  if (type == DataType::fp8) return fe::DataType_t::FP8_E4M3;
  return type == DataType::fp16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16;
}

/// Where a tensor lies when a plan runs.
using Address = std::function<const void*(const Arguments&)>;

const void* input_of(const Arguments& arguments) { return arguments.operands.input; }
const void* residual_of(const Arguments& arguments) { return arguments.operands.residual; }
const void* output_of(const Arguments& arguments) { return arguments.operands.output; }

struct Layout {
  Sizes dims;
  Sizes strides;
};

/// cuDNN takes dimensions in the order N, C, H, W whatever the layout.
Layout nhwc(std::int64_t count, std::int64_t size, std::int64_t channels) {
  return {{count, channels, size, size}, {size * size * channels, 1, size * channels, channels}};
}

/// A graph that knows where its tensors lie. A tensor's ID is its place in `addresses_`, plus 1.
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

  void output(const Tensor& result, const Layout& layout) {
    place(result, layout, output_of)->set_output(true);
  }

  /// Whether the plan has been left in by the `deselect` calls.
  bool allows(std::int64_t plan) { return plans.check_support_at_index(plan).is_good(); }

  Engines engine_of(std::int64_t plan) const {
    std::vector<fe::BehaviorNote_t> notes;
    require(get_behavior_notes_for_plan_at_index(plan, notes), "get_behavior_notes_for_plan_at_index");
    return std::ranges::count(notes, fe::BehaviorNote_t::RUNTIME_COMPILATION) > 0
               ? Engines::compiled_at_run_time
               : Engines::precompiled;
  }

  void run(cudnnHandle_t handle, std::int64_t plan, const Arguments& arguments, Stream& stream) const {
    std::unordered_map<std::int64_t, void*> pointers;
    for (std::size_t i = 0; i < addresses_.size(); ++i)
      pointers[i + 1] = const_cast<void*>(addresses_[i](arguments));
    check(cudnnSetStream(handle, static_cast<cudaStream_t>(stream.native())), "cudnnSetStream");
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

const void* sum_scales_of(const Arguments& arguments) { return arguments.scales.sums; }
const void* residual_scale_of(const Arguments& arguments) { return &arguments.scales.residual; }
const void* output_factor_of(const Arguments& arguments) { return &arguments.scales.output_factor; }

/// Precompiled engines match only this order, with the bias in the output's type. In fp8 it has the scales of
/// `finish`.
std::shared_ptr<Graph> conv_graph(const ConvProblem& p, int compute_capability) {
  auto graph = std::make_shared<Graph>(p.type, compute_capability, p.processors);
  const auto mode = [](fe::PointwiseMode_t op) { return fe::graph::Pointwise_attributes().set_mode(op); };
  const auto typed = [&](const Layout& layout, const Address& address, DataType type) {
    const Tensor tensor = graph->input(layout, address);
    tensor->set_data_type(cudnn_type(type));
    return tensor;
  };
  const auto times_host_scalar = [&](const Tensor& tensor, const Address& address) {
    const Tensor scalar = typed(nhwc(1, 1, 1), address, DataType::fp32);
    scalar->set_is_pass_by_value(true);
    return graph->pointwise(tensor, scalar, mode(fe::PointwiseMode_t::MUL));
  };
  const Layout channels = nhwc(1, 1, p.out_channels);
  const Layout output = nhwc(p.samples, p.out_size, p.out_channels);
  const Tensor images = graph->input(nhwc(p.samples, p.in_size, p.in_channels), input_of);
  const Tensor filters = graph->input(nhwc(p.out_channels, p.kernel, p.in_channels), &Arguments::weight);
  Tensor result = graph->conv_fprop(images, filters,
                                    fe::graph::Conv_fprop_attributes()
                                        .set_padding({p.padding, p.padding})
                                        .set_stride({p.stride, p.stride})
                                        .set_dilation({1, 1}));
  result->set_dim(output.dims).set_stride(output.strides);
  if (is_8_bit(p.type)) {
    result = graph->pointwise(result, typed(channels, sum_scales_of, DataType::fp32),
                              mode(fe::PointwiseMode_t::MUL));
  }
  if (p.residual) {
    Tensor residual = typed(output, residual_of, p.residual_type);
    if (is_8_bit(p.residual_type)) residual = times_host_scalar(residual, residual_scale_of);
    result = graph->pointwise(result, residual, mode(fe::PointwiseMode_t::ADD));
  }
  if (p.bias) {
    result = graph->pointwise(result, typed(channels, &Arguments::bias, p.bias_type()),
                              mode(fe::PointwiseMode_t::ADD));
  }
  if (p.activation == Activation::relu)
    result = graph->pointwise(result, mode(fe::PointwiseMode_t::RELU_FWD));
  if (p.activation == Activation::gelu)
    result = graph->pointwise(result, mode(fe::PointwiseMode_t::GELU_APPROX_TANH_FWD));
  if (is_8_bit(p.output_type)) result = times_host_scalar(result, output_factor_of);
  graph->output(result, output);
  result->set_data_type(cudnn_type(p.output_type));
  return graph;
}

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
std::shared_ptr<Graph> attention_graph(const AttentionProblem& p, int compute_capability) {
  auto graph = std::make_shared<Graph>(p.type, compute_capability, p.processors);
  const auto rows_of = [&](std::int64_t row_stride) {
    return Layout{{p.samples, p.heads, p.longest, p.head_size},
                  {p.longest * row_stride, p.head_size, row_stride, 1}};
  };
  std::array<Tensor, 3> qkv;
  for (std::size_t part = 0; part < qkv.size(); ++part) {
    qkv[part] = graph->input(rows_of(3 * p.width()),
                             [skip = part * p.width() * size_of(p.type)](const Arguments& arguments) {
                               return static_cast<const std::byte*>(arguments.operands.input) + skip;
                             });
    qkv[part]->set_ragged_offset(index_array(*graph, p.samples, &RaggedIndex::input_offsets));
  }
  const auto options = fe::graph::SDPA_attributes()
                           .set_generate_stats(false)
                           .set_attn_scale(p.scale)
                           .set_padding_mask(true)
                           .set_seq_len_q(index_array(*graph, p.samples, &RaggedIndex::lengths))
                           .set_seq_len_kv(index_array(*graph, p.samples, &RaggedIndex::lengths));
  const Tensor result = graph->sdpa(qkv[0], qkv[1], qkv[2], options)[0];
  graph->output(result, rows_of(p.width()));
  result->set_ragged_offset(index_array(*graph, p.samples, &RaggedIndex::output_offsets));
  return graph;
}

const void* starts_of(const Arguments& arguments) { return arguments.operands.starts; }

std::shared_ptr<Graph> grouped_graph(const GroupedProblem& p, int boundaries, int compute_capability) {
  auto graph = std::make_shared<Graph>(p.type, compute_capability, p.processors);
  const auto rows_of = [rows = p.most_picks()](std::int64_t columns) {
    return Layout{{1, rows, columns}, {rows * columns, columns, 1}};
  };
  const Tensor rows = graph->input(rows_of(p.depth()), input_of);
  const Tensor weights = graph->input(
      {{p.experts, p.depth(), p.channels()}, {p.weights_of_one(), 1, p.depth()}}, &Arguments::weight);
  const Tensor starts = graph->input({{boundaries, 1, 1}, {1, 1, 1}}, starts_of);
  starts->set_data_type(fe::DataType_t::INT32);
  const Tensor sums = graph->moe_grouped_matmul(
      rows, weights, starts, nullptr, nullptr,
      fe::graph::Moe_grouped_matmul_attributes().set_mode(fe::MoeGroupedMatmulMode_t::NONE));
  graph->output(sums, rows_of(p.channels()));
  sums->set_data_type(cudnn_type(p.sum_type()));
  return graph;
}

/// Few of cuDNN's engines take a part of the GPU, and in 9.19 none that we use. The others then get all of
/// it.
template <class Problem, class List>
Candidates on_part_or_whole(Problem problem, const List& list) {
  try {
    if (Candidates candidates = list(problem); !candidates.empty() || problem.processors == 0)
      return candidates;
  } catch (const Unfit&) {
    if (problem.processors == 0) throw;
  }
  problem.processors = 0;
  return list(problem);
}

class Library final : public Cudnn {
 public:
  explicit Library(int compute_capability) : compute_capability_(compute_capability) {
    cudnnHandle_t handle = nullptr;
    check(cudnnCreate(&handle), "cudnnCreate");
    handle_.reset(handle);
  }

  Library(int compute_capability, const std::string& description)
      : compute_capability_(compute_capability), described_(std::make_shared<fe::DeviceProperties>()) {
    require(described_->deserialize({description.begin(), description.end()}), "deserialize");
  }

  Version version() const override { return version_from(cudnnGetVersion()); }

  Candidates conv(const ConvProblem& problem, Engines engines) override {
    return on_part_or_whole(problem, [&](const ConvProblem& asked) { return conv_plans(asked, engines); });
  }

  Candidates attention(const AttentionProblem& problem) override {
    return on_part_or_whole(problem, [&](const AttentionProblem& asked) { return attention_plans(asked); });
  }

  Candidates grouped_product(const GroupedProblem& problem) override {
    return on_part_or_whole(problem, [&](const GroupedProblem& asked) { return grouped_plans(asked); });
  }

 private:
  Candidates conv_plans(const ConvProblem& problem, Engines engines) const {
    const auto graph = conv_graph(problem, compute_capability_);
    ask_heuristics(*graph);
    // Tensor cores would take fp32 as TF32.
    if (problem.type == DataType::fp32)
      graph->deselect_numeric_notes(
          {fe::NumericalNote_t::TENSOR_CORE, fe::NumericalNote_t::DOWN_CONVERT_INPUTS});
    // These lose more than the rounding of a sum in fp32 does.
    graph->deselect_numeric_notes({fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION,
                                   fe::NumericalNote_t::WINOGRAD, fe::NumericalNote_t::FFT});
    return candidates(graph, engines);
  }

  Candidates attention_plans(const AttentionProblem& problem) {
    Candidates& result = attention_plans_[problem.key()];
    if (!result.empty()) return result;
    const auto graph = attention_graph(problem, compute_capability_);
    ask_heuristics(*graph);
    return result = candidates_of_all_engines(graph);
  }

  Candidates grouped_plans(const GroupedProblem& problem) const {
    const int boundaries = problem.experts + (skips_unused_positions() ? 1 : 0);
    const auto graph = grouped_graph(problem, boundaries, compute_capability_);
    ask_heuristics(*graph);
    graph->deselect_numeric_notes(
        {fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION, fe::NumericalNote_t::NONDETERMINISTIC});
    return candidates_of_all_engines(graph);
  }

  Candidates candidates_of_all_engines(const std::shared_ptr<Graph>& graph) const {
    Candidates result = candidates(graph, Engines::precompiled);
    std::ranges::move(candidates(graph, Engines::compiled_at_run_time), std::back_inserter(result));
    return result;
  }

  void ask_heuristics(Graph& graph) const {
    if (described_) graph.set_device_properties(described_);
    require(graph.validate(), "validate");
    require(graph.build_operation_graph(handle_.get()), "build_operation_graph");
    require(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}),
            "create_execution_plans");
    graph.deselect_workspace_greater_than(workspace_bytes);
  }

  Candidates candidates(const std::shared_ptr<Graph>& graph, Engines engines) const {
    const auto most = engines == Engines::precompiled ? most_precompiled : most_compiled_at_run_time;
    Candidates result;
    for (std::int64_t plan = 0; plan < graph->get_execution_plan_count() && result.size() < most; ++plan) {
      if (graph->engine_of(plan) != engines || !graph->allows(plan)) continue;
      std::string name;
      require(graph->get_plan_name_at_index(plan, name), "get_plan_name_at_index");
      name.insert(0, "cudnn ");
      if (std::ranges::count(result, name, &Candidate::name) > 0) continue;
      result.push_back({name, [graph, plan, handle = handle_.get()]() -> KernelPlan {
                          require(graph->build_plan_at_index(plan), "build_plan_at_index");
                          return [=](const Arguments& arguments, Stream& stream) {
                            graph->run(handle, plan, arguments, stream);
                          };
                        }});
    }
    return result;
  }

  int compute_capability_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;  ///< null for a described GPU
  std::shared_ptr<fe::DeviceProperties> described_;
  /// Buckets that differ only in their rows share a graph, and so its compiled kernels.
  std::map<std::string, Candidates> attention_plans_;
};

}  // namespace

std::unique_ptr<Cudnn> open_cudnn(int compute_capability) {
  return std::make_unique<Library>(compute_capability);
}

std::unique_ptr<Cudnn> open_cudnn(int compute_capability, const std::string& description) {
  return std::make_unique<Library>(compute_capability, description);
}

}  // namespace hpinfer::kernels::cuda

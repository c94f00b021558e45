// The plans that cuDNN offers for our graphs. The frontend is slow to compile, so only this file includes it.
#include <map>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/cudnn_attention.hpp"
#include "kernels/cuda/cudnn_products.hpp"
#include "kernels/cuda/owned.hpp"

namespace hpinfer::kernels::cuda {
namespace cudnn {
namespace {

using SharedGraph = std::shared_ptr<Graph>;

/// How far down the list of cuDNN's heuristics the tuner looks.
constexpr std::size_t most_plans_of(Engines engines) {
  if (engines == Engines::precompiled) return 12;
  return engines == Engines::compiled_for_any_size ? 3 : 2;
}

/// Problems that differ only in their sizes have graphs of one form, which may share kernels.
ConvProblem without_sizes(ConvProblem problem) {
  problem.samples = problem.in_size = problem.out_size = problem.in_channels = problem.out_channels = 0;
  return problem;
}

/// Few of cuDNN's engines take a part of the GPU, and in 9.19 none that we use. The others then get all of
/// it. `list` is given the multiprocessors to plan for.
template <class List>
Candidates on_part_or_whole(int processors, const List& list) {
  try {
    if (Candidates candidates = list(processors); !candidates.empty() || processors == 0) return candidates;
  } catch (const Unfit&) {
    if (processors == 0) throw;
  }
  return list(0);
}

/// A problem that gets all of the GPU after all thus shares the kernels of one that asked for all.
template <class Problem>
std::string key_on(int processors, Problem problem) {
  problem.processors = processors;
  return problem.key();
}

using DeviceScalars = Owned<Fp8AttentionScalars*, cudaFree>;

DeviceScalars upload_attention_scalars() {
  void* memory = nullptr;
  const Fp8AttentionScalars values;
  check(cudaMalloc(&memory, sizeof values), "cudaMalloc");
  DeviceScalars owned(static_cast<Fp8AttentionScalars*>(memory));
  check(cudaMemcpy(memory, &values, sizeof values, cudaMemcpyHostToDevice), "cudaMemcpy");
  // A copy from pageable memory may return before it has arrived.
  check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
  return owned;
}

/// A graph of a convolution or a gated product, before it is made.
struct ProductRequest {
  ConvProblem product;
  std::string variant;  ///< what else sets the graph apart
  Engines engines;
  std::function<void(Graph&)> add_nodes;
};

class Library final : public Cudnn {
 public:
  explicit Library(int compute_capability) : compute_capability_(compute_capability) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle), "cudnnCreate");
    handle_.reset(handle);
    attention_scalars_ = upload_attention_scalars();
  }

  Library(int compute_capability, const std::string& description)
      : compute_capability_(compute_capability), described_(std::make_shared<fe::DeviceProperties>()) {
    require(described_->deserialize({description.begin(), description.end()}), "deserialize");
  }

  Version version() const override { return version_from(cudnnGetVersion()); }

  Candidates conv(const ConvProblem& problem, Engines engines) override {
    return product_plans({problem, "", engines, [&](Graph& graph) { add_nodes(graph, problem); }});
  }

  Candidates gated_product(const GatedProblem& problem, UpValues up_values, Engines engines) override {
    const std::string variant = fmt::format("{} to {} ", up_values == UpValues::computed ? "both" : "gate",
                                            name_of(problem.output_type));
    return product_plans(
        {problem.product, variant, engines, [&](Graph& graph) { add_nodes(graph, problem, up_values); }});
  }

  Candidates attention(const AttentionProblem& problem) override {
    return on_part_or_whole(problem.processors, [&](int processors) {
      return kept(key_on(processors, problem), [&] {
        const SharedGraph graph = new_graph(problem.type, processors);
        add_nodes(*graph, problem, attention_scalars_.get());
        ask_heuristics(*graph);
        return candidates_of_all_engines(graph);
      });
    });
  }

  Candidates grouped_product(const GroupedProblem& problem) override {
    return on_part_or_whole(problem.processors, [&](int processors) {
      const SharedGraph graph = new_graph(problem.type, processors);
      add_nodes(*graph, problem, problem.experts + (skips_unused_positions() ? 1 : 0));
      ask_heuristics(*graph);
      graph->deselect_numeric_notes(
          {fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION, fe::NumericalNote_t::NONDETERMINISTIC});
      return candidates_of_all_engines(graph);
    });
  }

 private:
  [[nodiscard]] SharedGraph new_graph(DataType type, int processors) const {
    return std::make_shared<Graph>(type, compute_capability_, processors);
  }

  template <class List>
  Candidates kept(const std::string& key, const List& list) {
    Candidates& result = kept_plans_[key];
    if (result.empty()) result = list();
    return result;
  }

  Candidates product_plans(const ProductRequest& request) {
    return on_part_or_whole(request.product.processors, [&](int processors) {
      const auto list = [&] { return product_plans(request, processors); };
      return request.engines == Engines::compiled_at_run_time
                 ? kept(request.variant + key_on(processors, request.product), list)
                 : list();
    });
  }

  Candidates product_plans(const ProductRequest& request, int processors) {
    ConvProblem product = request.product;
    product.processors = processors;
    const SharedGraph graph = new_graph(product.type, processors);
    if (request.engines == Engines::compiled_for_any_size) {
      auto& cache = kernel_caches_[request.variant + without_sizes(product).key()];
      if (!cache) cache = std::make_shared<fe::KernelCache>();
      graph->set_dynamic_shape_enabled(true).set_kernel_cache(cache);
    }
    request.add_nodes(*graph);
    ask_heuristics(*graph);
    if (reads_signed_copy(product)) graph->deselect_workspace_greater_than(short_workspace_bytes);
    // Tensor cores would take fp32 as TF32.
    if (product.type == DataType::fp32)
      graph->deselect_numeric_notes(
          {fe::NumericalNote_t::TENSOR_CORE, fe::NumericalNote_t::DOWN_CONVERT_INPUTS});
    // These lose more than the rounding of a sum in fp32 does.
    graph->deselect_numeric_notes({fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION,
                                   fe::NumericalNote_t::WINOGRAD, fe::NumericalNote_t::FFT});
    return candidates(graph, request.engines);
  }

  [[nodiscard]] Candidates candidates_of_all_engines(const SharedGraph& graph) const {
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

  [[nodiscard]] Candidates candidates(const SharedGraph& graph, Engines engines) const {
    Candidates result;
    for (std::int64_t plan = 0;
         plan < graph->get_execution_plan_count() && result.size() < most_plans_of(engines); ++plan) {
      if (graph->is_precompiled(plan) != (engines == Engines::precompiled) || !graph->allows(plan)) continue;
      std::string name;
      require(graph->get_plan_name_at_index(plan, name), "get_plan_name_at_index");
      name =
          fmt::format("cudnn {}{}", name, engines == Engines::compiled_for_any_size ? " for any size" : "");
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
  DeviceScalars attention_scalars_;            ///< likewise
  std::shared_ptr<fe::DeviceProperties> described_;
  std::map<std::string, std::shared_ptr<fe::KernelCache>> kernel_caches_;  ///< by the form of the graph
  /// Buckets that ask for the same graph share it, and so its compiled kernels.
  std::map<std::string, Candidates> kept_plans_;
};

}  // namespace
}  // namespace cudnn

std::unique_ptr<Cudnn> open_cudnn(int compute_capability) {
  return std::make_unique<cudnn::Library>(compute_capability);
}

std::unique_ptr<Cudnn> open_cudnn(int compute_capability, const std::string& description) {
  return std::make_unique<cudnn::Library>(compute_capability, description);
}

}  // namespace hpinfer::kernels::cuda

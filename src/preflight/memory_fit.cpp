// A model fitted to the memory of the ranks that serve it.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <string>

#include "load/scenario.hpp"
#include "models/graph.hpp"
#include "preflight/model_split.hpp"
#include "preflight/steps.hpp"
#include "records/text.hpp"
#include "serving/limits.hpp"

namespace hpinfer::preflight {
namespace {

class MemoryFit {
 public:
  MemoryFit(const Site& where, const plan::Test& test, RankTest& ready)
      : where_(where),
        nodes_(where.nodes()),
        team_(where.team),
        hardware_(where.hardware),
        planning_only_(where.planning_only),
        test_(test),
        ready_(ready) {}

  void fit_batch() {
    TestSettings& settings = ready_.settings;
    find_cell({});
    // Its batches take a fixed time, so no size is the best.
    if (!settings.batch && settings.model == "delay") settings.batch = 1;
    const int wanted = settings.batch.value_or(on_gpu() ? 512 : 32);
    int batch = wanted;
    while (batch > 1 && !shortage(batch).empty()) batch /= 2;
    if (const std::string problem = shortage(batch); !problem.empty()) {
      test_.refuse("model",
                   fmt::format("{} does not fit: even with a batch of 1 it {}", settings.model, problem));
    }
    if (settings.batch && batch < wanted) {
      test_.refuse("batch", fmt::format("{} does not fit: it {}; a batch of {} fits", settings.model,
                                        shortage(wanted), batch));
    }
    ready_.replicas = serving_ranks();
    ready_.largest_batch = batch;
    ready_.uses_transport = ready_.cell.ranks.size() > 1;
    check_widths([&] { return ready_.model->graph(); });
  }

  [[nodiscard]] SplitRequest split_request() const {
    return {.model = *ready_.model,
            .settings = ready_.settings,
            .precision = ready_.precision,
            .on_gpu = on_gpu(),
            .free_bytes = on_gpu() ? gpu_free_bytes() : host_free_bytes(),
            .node_ranks = serving_ranks_by_node()};
  }

  void fit_decoder() {
    TestSettings& settings = ready_.settings;
    SplitRequest request = split_request();
    Split split = split_model(request);
    // A plan made without a launcher, as on a login node, may be meant for more ranks than this one.
    const bool size_open =
        planning_only_ && !where_.imagined && where_.ranks() == 1 && !split.problem.empty();
    if (size_open) {
      request.node_ranks.clear();
      split = split_model(request);
    }
    const bool elsewhere = planning_only_ && !where_.imagined && !hardware_.gpu() &&
                           test_.settings.backend == BackendKind::automatic;
    if (split.lacks_memory && elsewhere) {
      ready_.notes.push_back(
          fmt::format("On this machine, {}. To plan for GPUs, add --plan-for NODESxGPUS:GB.", split.problem));
    } else if (!split.problem.empty() && computes()) {
      test_.refuse(test_.origins.contains(std::string(split.blamed_key)) ? split.blamed_key : "model",
                   split.problem);
    }
    if (size_open && split.layout.ranks() > 1) {
      ready_.notes.push_back(fmt::format("{} needs a multiple of {} ranks, each with as much memory as here.",
                                         settings.model, split.layout.ranks()));
    }
    settings.tensor_parallel = split.layout.tensor.count;
    if (split.layout.expert.count > 1) settings.expert_parallel = split.layout.expert.count;
    if (split.layout.stage.count > 1) settings.pipeline_parallel = split.layout.stage.count;
    if (const auto mixture = ready_.model->decoder()->mixture()) settings.routing = mixture->routing;
    find_cell(size_open ? models::ParallelLayout{} : split.layout);
    if (!computes()) split.limits.pages = std::numeric_limits<int>::max();
    ready_.serving = TokenServing{split.limits};
    ready_.uses_transport = split.layout.ranks() > 1;
    ready_.replicas = std::max(serving_ranks() / split.layout.ranks_per_replica(), split.layout.expert.count);
    ready_.largest_batch = split.limits.sequences;
    set_memory(computes() ? split.bytes : 0, 0);
    check_widths([&] { return ready_.model->decoder()->shard_graph(split.layout, 1); });
  }

 private:
  [[nodiscard]] int serving_ranks() const { return where_.ranks() - ready_.settings.clients; }
  [[nodiscard]] bool computes() const { return team_.world().rank() < serving_ranks(); }
  [[nodiscard]] bool on_gpu() const { return is_gpu(ready_.settings.backend); }

  [[nodiscard]] std::vector<int> serving_ranks_by_node() const {
    std::vector<int> counts(std::ranges::max(nodes_) + 1);
    for (int rank = 0; rank < serving_ranks(); ++rank) ++counts[nodes_[rank]];
    return counts;
  }

  void find_cell(const models::ParallelLayout& layout) {
    const TestSettings& settings = ready_.settings;
    ready_.cell =
        serving::find_cell(settings.placement, settings.clients, nodes_, team_.world().rank(), layout);
  }

  void check_widths(const std::function<models::Graph()>& graph) const {
    if (!is_8_bit(ready_.precision.products)) return;
    if (const std::string obstacle = eight_bit_obstacle(graph()); !obstacle.empty())
      test_.refuse("precision", obstacle);
  }

  [[nodiscard]] std::size_t host_free_bytes() const {
    // The host's part in a GPU test is small, and the nodes that are planned for are not like this one.
    if (where_.imagined && on_gpu()) return std::numeric_limits<std::size_t>::max();
    const int node_ranks = where_.imagined ? where_.imagined->gpus_per_node : team_.node().size();
    return hardware_.backend(BackendKind::reference).device().free_bytes() / node_ranks;
  }

  [[nodiscard]] std::size_t gpu_free_bytes() const {
    if (where_.imagined || !hardware_.gpu()) return where_.imagined.value_or(JobShape{}).free_gpu_bytes();
    return hardware_.backend(ready_.settings.backend).device().free_bytes() / hardware_.ranks_on_device();
  }

  void set_memory(std::size_t engine_bytes, std::size_t ring_bytes) {
    // The rings are on the device or on the host, as the transport turns out to want.
    ready_.device_bytes = on_gpu() ? engine_bytes + ring_bytes : 0;
    ready_.host_bytes = (ready_.dataset ? 2 : 1) * models::SamplePool::bytes_needed(*ready_.model) +
                        ring_bytes + (on_gpu() ? 0 : engine_bytes);
  }

  /// Sets the memory needs for `batch`, and says what is short, if anything.
  std::string shortage(int batch) {
    const models::Model& model = *ready_.model;
    set_memory(computes() ? engine::device_bytes_needed(model, ready_.precision, batch) : 0,
               exchange_bytes(ready_.cell, plan_limits(ready_.cell, batch, 0, model.max_input_bytes())));
    const auto short_of = [](const char* kind, std::size_t needed, std::size_t free,
                             std::string (*format)(std::size_t)) {
      if (needed <= free) return std::string();
      return fmt::format("needs {} of {} memory on each rank, and {} is free", format(needed), kind,
                         format(free));
    };
    const std::string problem = short_of("host", ready_.host_bytes, host_free_bytes(), records::format_bytes);
    return problem.empty() && on_gpu()
               ? short_of("GPU", ready_.device_bytes, gpu_free_bytes(), records::format_gpu_bytes)
               : problem;
  }

  const Site& where_;
  std::vector<int> nodes_;
  ranks::Team& team_;
  ranks::Hardware& hardware_;
  bool planning_only_;
  const plan::Test& test_;
  RankTest& ready_;
};

}  // namespace

void fit_to_memory(const Site& where, const plan::Test& test, RankTest& ready) {
  TestSettings& settings = ready.settings;
  if (!settings.batch && load::is_stream(settings.scenario))
    settings.batch = load::samples_per_request(settings.scenario);
  MemoryFit fit(where, test, ready);
  if (ready.model->decoder() != nullptr) {
    fit.fit_decoder();
  } else {
    fit.fit_batch();
  }
  if (settings.concurrency.value_or(ready.replicas) < ready.replicas) {
    ready.notes.push_back(
        fmt::format("{} user(s) leave some of the {} replicas idle, which lowers the figures per GPU.",
                    *settings.concurrency, ready.replicas));
  }
}

std::vector<models::ParallelLayout> layouts_to_sweep(const Site& where, const plan::Test& test,
                                                     RankTest ready) {
  const int fewest_ranks = ready.settings.ranks_per_copy();
  ready.settings.tensor_parallel = test.settings.tensor_parallel;
  ready.settings.expert_parallel = test.settings.expert_parallel;
  ready.settings.pipeline_parallel = test.settings.pipeline_parallel;
  const SplitRequest request = MemoryFit(where, test, ready).split_request();
  // A large job has dozens of wider ones, in which a model that is small enough mostly waits for the network.
  return fitting_layouts(request, std::max(std::ranges::max(request.node_ranks), 2 * fewest_ranks));
}

}  // namespace hpinfer::preflight

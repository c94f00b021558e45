#include "ranks/hardware.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "telemetry/gpu_mapping.hpp"
#include "telemetry/inventory.hpp"

namespace hpinfer::ranks {
namespace {

struct Neighbour {
  telemetry::LocalRank place;
  std::string device_uuid;
};

/// The first test that may run on a GPU. A rank keeps one GPU for the whole job, so they must all agree.
const plan::Test* first_gpu_test(const plan::Plan& plan) {
  const plan::Test* first = nullptr;
  for (const plan::Test& test : plan.tests) {
    if (test.settings.backend != BackendKind::automatic && !is_gpu(test.settings.backend)) continue;
    if (first == nullptr) first = &test;
    if (test.settings.devices != first->settings.devices)
      test.refuse("devices", "all tests of a job use the same devices; set them once, in [defaults]");
  }
  return first;
}

}  // namespace

Hardware::Hardware(Team& team, const plan::Plan& plan) : team_(team) {
  chose_automatically_ = std::ranges::any_of(
      plan.tests, [](const plan::Test& test) { return test.settings.backend == BackendKind::automatic; });
  team.agree("looking for GPUs", [&] {
    if (const plan::Test* test = first_gpu_test(plan)) choose_gpu(*test);
  });
  if (gpu_) team.set_device(fmt::format("{} at {}", gpu_->name, gpu_->pci_bus_id));
  job_has_gpus_ = team.world().any(node_has_gpus_);
  all_have_gpus_ = team.world().all(gpu_.has_value());
  share_node();
}

void Hardware::choose_gpu(const plan::Test& test) {
  const kernels::GpuSurvey survey = kernels::visible_gpus();
  const telemetry::GpuPresence presence = telemetry::gpu_presence();
  node_has_gpus_ = !survey.gpus.empty() || presence.expected();
  if (presence.on_node > 0) gpus_withheld_ = presence.withheld;
  gpu_problem_ = presence.expected()
                     ? fmt::format("this node has {} NVIDIA GPU(s), but {}", presence.on_node, survey.problem)
                     : fmt::format("there is no GPU to use: {}", survey.problem);
  if (survey.gpus.empty()) {
    if (test.settings.devices.empty() || is_gpu(test.settings.backend)) return;
    test.refuse("devices", gpu_problem_);
  }
  try {
    ordinal_ = telemetry::choose_gpu(survey.gpus, team_.node().rank(), test.settings.devices);
  } catch (const InputError& error) {
    test.refuse("devices", error.what());
  }
  gpu_ = survey.gpus.at(ordinal_);
}

void Hardware::share_node() {
  const kernels::DeviceInfo own = gpu_.value_or(kernels::DeviceInfo{});
  const int local_rank = team_.node().rank();
  std::vector<telemetry::LocalRank> places;
  bool board_shared = false;
  for (const Neighbour& other :
       all_gather(team_.node(), Neighbour{{telemetry::current_cpus(), own.pci_bus_id}, own.uuid})) {
    const auto other_rank = std::ssize(places);
    places.push_back(other.place);
    if (!gpu_ || other_rank == local_rank || other.place.pci_bus_id != own.pci_bus_id) continue;
    board_shared = true;
    if (other_rank < local_rank) first_on_board_ = false;
    if (other.device_uuid == own.uuid) ++ranks_on_device_;
  }
  boards_are_shared_ = team_.world().any(board_shared);
  team_.agree("binding to CPUs", [&] { binding_ = telemetry::bind_rank(places, local_rank); });
}

bool Hardware::gpu_has_other_processes() const {
  return gpu_ && telemetry::has_other_processes(*gpu_, ranks_on_device_);
}

BackendKind Hardware::resolve(BackendKind kind) const {
  if (kind != BackendKind::automatic) return kind;
  return job_has_gpus_ ? BackendKind::cuda : BackendKind::cpu;
}

std::string Hardware::obstacle(BackendKind kind) const {
  if (is_gpu(kind) && !gpu_)
    return fmt::format("{}. To measure the CPUs instead, use --backend cpu", gpu_problem_);
  if (kind == BackendKind::cpu && !kernels::built_with_cpu()) {
    return "the cpu backend needs oneDNN, and this hpinfer was built without it";
  }
  return {};
}

std::unique_ptr<kernels::Backend> Hardware::open_gpu() const {
  try {
    return kernels::open_cuda(ordinal_);
  } catch (const kernels::BadSetting& error) {
    throw InputError(error.what());
  }
}

kernels::Backend& Hardware::backend(BackendKind kind) {
  if (!obstacle(kind).empty()) kind = BackendKind::reference;
  std::unique_ptr<kernels::Backend>& backend = backends_[kind];
  if (backend) return *backend;
  if (kind == BackendKind::cuda) {
    backend = open_gpu();
    diagnosis_.emplace(team_, *backend);
  } else if (kind == BackendKind::cpu) {
    backend = kernels::open_cpu(binding_.threads);
  } else {
    backend = kernels::open_reference(binding_.threads);
  }
  return *backend;
}

std::map<std::string, std::string> Hardware::libraries() const {
  std::map<std::string, std::string> all;
  for (const auto& [kind, backend] : backends_) all.merge(backend->libraries());
  return all;
}

std::vector<Property> Hardware::tuning() const {
  std::vector<Property> choices;
  for (const auto& [kind, backend] : backends_) {
    for (const auto& [key, choice] : backend->tuning()) choices.push_back({key, choice});
  }
  return choices;
}

std::vector<std::string> Hardware::backend_warnings() const {
  std::vector<std::string> all;
  for (const auto& [kind, backend] : backends_) append(all, backend->warnings());
  return all;
}

RankInfo Hardware::describe() {
  const int rank = team_.world().rank();
  RankInfo info{.rank = rank,
                .node = team_.nodes()[rank],
                .local_rank = team_.node().rank(),
                .threads = binding_.threads};
  telemetry::describe_host(info);
  telemetry::describe_device(info, gpu_ ? *gpu_ : backend(BackendKind::reference).device().info());
  return info;
}

std::vector<std::string> Hardware::notes() const {
  std::vector<std::string> notes = backend_warnings();
  if (chose_automatically_ && !job_has_gpus_) {
    notes.push_back(
        gpus_withheld_.empty()
            ? "No node has a GPU, so backend auto took the CPU."
            : fmt::format("The GPUs are hidden ({}), so backend auto took the CPU.", gpus_withheld_));
  }
  if (ranks_on_device_ > 1)
    notes.emplace_back("Ranks share a GPU, so the figures are not those of one each.");
  if (gpu_has_other_processes())
    notes.emplace_back("Other processes are on a GPU of this job. If they compute, the figures are too low.");
  if (gpu_ && gpu_->uuid.starts_with("MIG-"))
    notes.emplace_back("Ranks run on MIG slices. Energy is that of the whole GPUs, each counted once.");
  if (binding_.own_threads == 0) notes.emplace_back("There are more ranks than cores, which adds latency.");
  if (!binding_.note.empty()) notes.push_back(binding_.note);
  return notes;
}

}  // namespace hpinfer::ranks

#include "job/launch_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "measure/expected_time.hpp"
#include "ranks/build_info.hpp"
#include "records/key_values.hpp"
#include "records/keys.hpp"
#include "records/text.hpp"
#include "results/report.hpp"
#include "telemetry/inventory.hpp"
#include "telemetry/launcher.hpp"

namespace hpinfer::job {
namespace {

constexpr std::string_view same_options_advice = "Give all ranks the same command and options";

struct Neighbour {
  std::string cpus;
  std::string uuid;
  std::string pci_bus_id;
  bool computes_on_gpu = false;
};

std::string build_text() {
  std::string text;
  for (const auto& [name, value] : ranks::build_info())
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, value);
  return text;
}

bool computes_on_gpu(const ranks::Team& team, const preflight::ReadyTest& test) {
  return is_gpu(test->settings.backend) && team.world().rank() < team.world().size() - test->settings.clients;
}

std::string sharing_problem(const std::vector<Neighbour>& node, const Neighbour& own) {
  const auto shares = [&](const Neighbour& other) { return other.computes_on_gpu && other.uuid == own.uuid; };
  const auto sharers = std::ranges::count_if(node, shares);
  if (!own.computes_on_gpu || sharers < 2) return {};
  return fmt::format(
      "{} ranks share the GPU {}. Start one rank per GPU and let each see all of its node's GPUs "
      "(--ntasks-per-node=N --gpus-per-node=N), or say that you mean it with --devices 0,0",
      sharers, own.uuid);
}

std::string reach_problem(const std::vector<Neighbour>& node) {
  for (const Neighbour& other : node) {
    if (other.pci_bus_id.empty() || telemetry::gpu_is_reachable(other.pci_bus_id)) continue;
    return fmt::format(
        "GPU binding hides a neighbour's GPU ({}), so NCCL would fail. Ask for --gpus-per-node in place of "
        "--gpus-per-task, with --gpu-bind=none; or use --transport mpi",
        other.pci_bus_id);
  }
  return {};
}

std::string core_problem(const std::vector<Neighbour>& node, const Neighbour& own) {
  std::vector<std::string> used;
  used.reserve(node.size());
  for (const Neighbour& other : node) used.push_back(other.cpus);
  if (!telemetry::confined_to_one_core(own.cpus, used)) return {};
  return fmt::format(
      "all its threads are bound to one core (CPU {}) while most of the node is idle. Use mpirun --bind-to "
      "none, "
      "or srun --cpus-per-task=N",
      own.cpus);
}

}  // namespace

int launched_ranks() { return telemetry::launch().ranks; }

double start_timeout_s(const JobOptions& options) {
  TestSettings settings;
  const auto given = options.request.options.find("timeout");
  if (given == options.request.options.end()) return settings.timeout_s;
  try {
    records::find_key("timeout").field.read(settings, records::split_commas(given->second).front());
  } catch (const records::BadValue&) {
    // One rank says so later, for all.
    return TestSettings().timeout_s;
  }
  return settings.timeout_s;
}

void refuse_singletons(const ranks::Team& team) {
  const telemetry::Launch launch = telemetry::launch();
  if (launch.ranks == 1 || team.world().size() > 1) return;
  if (launch.rank != 0) {
    // The launcher may end the rank that speaks as soon as another exits.
    std::this_thread::sleep_for(std::chrono::seconds(3));
    throw ranks::AgreedError(records::exit_bad_input, "");
  }
  throw ranks::AgreedError(
      records::exit_bad_input,
      fmt::format("the launcher started {} ranks, but MPI made each a singleton, a job of its own. Use "
                  "srun --mpi=pmix, or the mpirun of the MPI that hpinfer was built with ({})",
                  launch.ranks, collectives::mpi_version()));
}

void check_same_program(ranks::Team& team, const std::string& command) {
  std::string first = build_text();
  ranks::broadcast(team.world(), first);
  team.agree("comparing builds", [&] {
    if (build_text() == first) return;
    throw InputError(fmt::format(
        "its build of hpinfer ({}) is not rank 0's ({}). Start the same file on every node, by its full "
        "path on a shared file system",
        build_text(), first));
  });
  team.require_same("comparing commands", {command}, same_options_advice);
}

void check_same_plan(ranks::Team& team, const plan::Plan& plan) {
  std::vector<std::string> lines;
  for (const plan::Test& test : plan.tests) {
    TestSettings settings = test.settings;
    // Each rank may be told its own.
    if (!settings.devices.empty()) settings.devices = "...";
    lines.push_back(results::describe(settings));
  }
  if (plan.accept) lines.emplace_back("acceptance");
  team.require_same("comparing options", lines, same_options_advice);
}

void LaunchChecks::raise(std::string problem, bool refuse) {
  const collectives::Communicator& world = team_.world();
  const std::int64_t count = world.sum(problem.empty() ? 0 : 1);
  if (count == 0) return;
  ranks::broadcast(world, problem,
                   static_cast<int>(world.min(problem.empty() ? world.size() : world.rank())));
  if (count > 1) problem += fmt::format(" ({} ranks)", count);
  if (refuse && !force_)
    throw ranks::AgreedError(records::exit_bad_input, problem + ". --force runs it as it is");
  warnings_.push_back(problem);
}

void LaunchChecks::check_placement(const ranks::Hardware& hardware,
                                   std::span<const preflight::ReadyTest> tests) {
  const kernels::DeviceInfo gpu = hardware.gpu().value_or(kernels::DeviceInfo{});
  const auto any_test = [&](const auto& holds) { return std::ranges::any_of(tests, holds); };
  const Neighbour own{hardware.binding().cpus, gpu.uuid, gpu.pci_bus_id,
                      gpu.is_gpu() && any_test([&](const preflight::ReadyTest& test) {
                        return computes_on_gpu(team_, test);
                      })};
  const std::vector<Neighbour> node = ranks::all_gather(team_.node(), own);
  const auto here = [&](const std::string& problem) {
    return problem.empty() ? problem
                           : fmt::format("rank {} on {}: {}", team_.world().rank(), team_.host(), problem);
  };
  if (!any_test([](const preflight::ReadyTest& test) { return !test->settings.devices.empty(); }))
    raise(here(sharing_problem(node, own)), true);
  if (preflight::uses_nccl(tests)) raise(here(reach_problem(node)), true);
  // On a CPU, one core may be just what is to be measured. Beside a GPU it starves the transfers.
  raise(here(core_problem(node, own)), team_.world().size() > 1 && team_.world().any(own.computes_on_gpu));
}

void LaunchChecks::check_time_limit(std::span<const preflight::ReadyTest> tests, bool resumable) {
  std::optional<double> left_s;
  team_.agree("asking for the job's time limit", [&] {
    if (team_.leads()) left_s = telemetry::job_time_left_s();
  });
  std::string too_long;
  std::string tight;
  if (left_s && !tests.empty()) {
    const measure::TimeRange plan = measure::expected_time(tests);
    const auto against_limit = [&](std::string_view takes, double seconds) {
      return fmt::format("{} {}, and the job's time limit leaves {}. Ask for more time (--time={})", takes,
                         records::format_duration(seconds), records::format_duration(*left_s),
                         measure::job_minutes(tests));
    };
    const double next_s = measure::expected_time(tests.front()->settings).least_s;
    if (resumable && next_s > *left_s) {
      too_long = against_limit("the next run takes at least", next_s);
    } else if (!resumable && plan.least_s > *left_s) {
      too_long =
          against_limit("the plan takes at least", plan.least_s) + ", or run it in parts with --resume";
    } else if (plan.most_s > *left_s) {
      tight = against_limit("the plan may take", plan.most_s) + ", or finish it later with --resume";
    }
  }
  raise(too_long, true);
  raise(tight, false);
}

}  // namespace hpinfer::job

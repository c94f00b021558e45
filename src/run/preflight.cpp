#include "run/preflight.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "load/scenario.hpp"
#include "models/graph.hpp"
#include "models/text_requests.hpp"
#include "records/text.hpp"
#include "run/endpoint_preflight.hpp"
#include "run/input_preflight.hpp"
#include "run/model_split.hpp"
#include "run/request_shortage.hpp"
#include "run/transports.hpp"
#include "serving/limits.hpp"

namespace hpinfer::run {
namespace {

using records::BackendKind;
using records::InputError;
using records::Precision;
using records::Scenario;
using records::TestSettings;

constexpr std::size_t imagined_gpu_bytes = 84'000'000'000;  // what an "80 GB" GPU has free
constexpr double foreign_model_bound_ms = 100;

/// One test on one rank.
class Preflight {
 public:
  Preflight(Team& team, Hardware& hardware, const plan::Test& test, ReadyTest ready, bool planning_only)
      : team_(team),
        hardware_(hardware),
        test_(test),
        ready_(std::move(ready)),
        planning_only_(planning_only) {}

  /// `decided` is what rank 0 made of the test, or null on rank 0.
  ReadyTest check(const TestSettings* decided) {
    TestSettings& settings = ready_.settings;
    if (settings.protocol) {
      if (settings.scenario == Scenario::server) set_bounds();
      check_endpoint_test(team_, test_, decided, planning_only_, ready_);
      return ready_;
    }
    if (serving_ranks() < 1) {
      refuse("placement", fmt::format("that leaves no server among this job's {} rank(s); start {} or more",
                                      team_.world().size(), settings.clients + 1));
    }
    choose_backend();
    settings.transport = choose_transport(test_, hardware_, gpu_imagined_, ready_.notes);
    if (settings.probe &&
        (settings.precision == Precision::automatic || settings.precision == Precision::fp64))
      return ready_;
    choose_precision();
    if (settings.probe) return ready_;
    if (settings.scenario == Scenario::server) set_bounds();
    if (!settings.batch && load::is_stream(settings.scenario)) {
      settings.batch = load::samples_per_request(settings.scenario);
    }
    ready_.model->decoder() != nullptr ? fit_decoder() : fit_batch();
    check_widths();
    return ready_;
  }

 private:
  [[noreturn]] void refuse(std::string_view key, std::string_view problem) const {
    throw InputError(test_.blame(key, problem));
  }

  [[nodiscard]] int serving_ranks() const { return team_.world().size() - ready_.settings.clients; }
  [[nodiscard]] bool computes() const { return team_.world().rank() < serving_ranks(); }
  [[nodiscard]] bool on_gpu() const { return ready_.settings.backend == BackendKind::cuda; }

  void find_cell(int shards) {
    const TestSettings& settings = ready_.settings;
    ready_.cell =
        serving::find_cell(settings.placement, settings.clients, team_.nodes(), team_.world().rank(), shards);
  }

  void choose_backend() {
    ready_.settings.backend = hardware_.resolve(ready_.settings.backend);
    const std::string obstacle = hardware_.obstacle(ready_.settings.backend);
    gpu_imagined_ = planning_only_ && on_gpu() && !obstacle.empty();
    if (!obstacle.empty() && computes() && !gpu_imagined_) refuse("backend", obstacle);
    if (gpu_imagined_) ready_.notes.emplace_back("There is no GPU here, so the plan is for GPUs of 80 GB.");
    runs_here_ = obstacle.empty() && computes();
    // A result names the libraries of the backends that are open when the job starts.
    if (runs_here_) std::ignore = hardware_.backend(ready_.settings.backend);
  }

  void choose_precision() {
    Precision& precision = ready_.settings.precision;
    using enum kernels::DataType;
    std::vector offered{fp16, bf16, fp32, fp8, int8};
    if (runs_here_) offered = hardware_.backend(ready_.settings.backend).precisions();
    if (precision == Precision::automatic) precision = precision_of(offered.front());
    std::vector<std::string_view> names;
    for (const kernels::DataType type : offered) {
      if (precision_of(type) == precision) {
        ready_.precision = {type, offered.front()};
        return;
      }
      names.emplace_back(name_of(type));
    }
    refuse("precision",
           fmt::format("the {} backend cannot run {} here; it has {}", name_of(ready_.settings.backend),
                       name_of(precision), fmt::join(names, ", ")));
  }

  void check_widths() const {
    if (!is_8_bit(ready_.precision.products)) return;
    const models::Decoder* decoder = ready_.model->decoder();
    const std::string obstacle =
        eight_bit_obstacle(decoder != nullptr ? decoder->shard_graph({0, *ready_.settings.tensor_parallel}, 1)
                                              : ready_.model->graph());
    if (!obstacle.empty()) refuse("precision", obstacle);
  }

  [[nodiscard]] std::optional<load::Bounds> own_bounds() const {
    const bool interactive = ready_.settings.bounds == records::Bounds::interactive;
    if (ready_.model) {
      const models::Decoder* decoder = ready_.model->decoder();
      return decoder != nullptr ? decoder->bounds(interactive)
                                : load::Bounds{ready_.model->latency_bound_ms()};
    }
    if (ready_.settings.protocol != records::Protocol::openai) return load::Bounds{foreign_model_bound_ms};
    return interactive ? models::chat_workload.interactive : models::chat_workload.server;
  }

  void set_bounds() {
    TestSettings& settings = ready_.settings;
    const auto own = own_bounds();
    if (!own) refuse("bounds", "this model has no interactive bounds; set ttft_bound and tpot_bound instead");
    if (!settings.latency_bound_ms) settings.latency_bound_ms = own->latency_ms;
    if (!settings.ttft_bound_ms) settings.ttft_bound_ms = own->ttft_ms;
    if (!settings.tpot_bound_ms) settings.tpot_bound_ms = own->tpot_ms;
  }

  [[nodiscard]] std::size_t host_free_bytes() const {
    return hardware_.backend(BackendKind::reference).device().free_bytes() / team_.node().size();
  }

  [[nodiscard]] std::size_t gpu_free_bytes() const {
    if (!hardware_.gpu()) return imagined_gpu_bytes;
    return hardware_.backend(BackendKind::cuda).device().free_bytes() / hardware_.ranks_on_device();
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
    const auto short_of = [](const char* kind, std::size_t needed, std::size_t free) {
      if (needed <= free) return std::string();
      return fmt::format("needs {} of {} memory on each rank, and {} is free",
                         records::format_bytes(static_cast<double>(needed)), kind,
                         records::format_bytes(static_cast<double>(free)));
    };
    const std::string problem = short_of("host", ready_.host_bytes, host_free_bytes());
    return problem.empty() && on_gpu() ? short_of("GPU", ready_.device_bytes, gpu_free_bytes()) : problem;
  }

  void fit_batch() {
    TestSettings& settings = ready_.settings;
    find_cell(1);
    // Its batches take a fixed time, so no size is the best.
    if (!settings.batch && settings.model == "delay") settings.batch = 1;
    const int wanted = settings.batch.value_or(on_gpu() ? 512 : 32);
    int batch = wanted;
    while (batch > 1 && !shortage(batch).empty()) batch /= 2;
    if (const std::string problem = shortage(batch); !problem.empty()) {
      refuse("model", fmt::format("{} does not fit: even with a batch of 1 it {}", settings.model, problem));
    }
    if (settings.batch && batch < wanted) {
      refuse("batch", fmt::format("{} does not fit: it {}; a batch of {} fits", settings.model,
                                  shortage(wanted), batch));
    }
    ready_.largest_batch = batch;
  }

  void fit_decoder() {
    TestSettings& settings = ready_.settings;
    SplitRequest request{.model = *ready_.model,
                         .precision = ready_.precision,
                         .on_gpu = on_gpu(),
                         .free_bytes = on_gpu() ? gpu_free_bytes() : host_free_bytes(),
                         .serving_ranks = serving_ranks(),
                         .shards = settings.tensor_parallel,
                         .sequences = settings.batch.value_or(on_gpu() ? 256 : 32)};
    Split split = split_model(request);
    // A plan made without a launcher, as on a login node, may be meant for more ranks than this one.
    const bool size_open = planning_only_ && team_.world().size() == 1 && !split.problem.empty();
    if (size_open) {
      request.serving_ranks.reset();
      split = split_model(request);
    }
    const bool elsewhere =
        planning_only_ && !hardware_.gpu() && test_.settings.backend == BackendKind::automatic;
    if (split.lacks_memory && elsewhere) {
      ready_.notes.push_back(
          fmt::format("On this machine, {}. To plan for GPUs, add --backend cuda.", split.problem));
    } else if (!split.problem.empty() && computes()) {
      refuse(test_.origins.contains("tensor_parallel") ? "tensor_parallel" : "model", split.problem);
    }
    if (size_open && split.shards > 1) {
      ready_.notes.push_back(fmt::format("{} needs a multiple of {} ranks, each with as much memory as here.",
                                         settings.model, split.shards));
    }
    settings.tensor_parallel = split.shards;
    find_cell(size_open ? 1 : split.shards);
    ready_.decoder_limits = split.limits;
    if (!computes()) ready_.decoder_limits.pages = std::numeric_limits<int>::max();
    ready_.largest_batch = split.limits.sequences;
    set_memory(computes() ? split.bytes : 0, 0);
  }

  Team& team_;
  Hardware& hardware_;
  const plan::Test& test_;
  ReadyTest ready_;
  bool planning_only_;
  bool gpu_imagined_ = false;
  bool runs_here_ = false;
};

auto model_essentials(const TestSettings& settings) {
  return std::tuple(settings.model, settings.seed, settings.service_time_ms, settings.payload_bytes,
                    settings.input_tokens, settings.output_tokens, settings.inputs, settings.protocol);
}

/// Collective. Whether the test's speed depends on its transport, so that `auto` has to try the routes.
bool has_routes_to_try(const Team& team, const ReadyTest& test) {
  const TestSettings& settings = test.settings;
  if (settings.probe || settings.for_accuracy() || settings.transport != records::TransportKind::nccl)
    return false;
  if (test.model->decoder() != nullptr) return settings.tensor_parallel > 1;
  return team.world().any(test.cell.ranks.size() > 1);
}

/// `decided` is what rank 0 made of each test, or empty on rank 0.
std::vector<ReadyTest> check_all(Team& team, Hardware& hardware, const plan::Plan& plan, bool planning_only,
                                 const std::vector<TestSettings>& decided) {
  std::map<decltype(model_essentials({})), std::shared_ptr<const models::Model>> models;
  InputPreflight inputs;
  std::vector<ReadyTest> tests;
  for (plan::Test test : plan.tests) {
    if (!decided.empty()) {
      test.settings.precision = decided[tests.size()].precision;
      test.settings.tensor_parallel = decided[tests.size()].tensor_parallel;
    }
    auto& model = models[model_essentials(test.settings)];
    if (!model && !test.settings.probe)
      model = test.settings.protocol ? open_if_known(test) : models::open_model(test.settings);
    ReadyTest ready{.settings = test.settings, .model = test.settings.probe ? nullptr : model};
    inputs.add_dataset(test, ready);
    tests.push_back(Preflight(team, hardware, test, ready, planning_only)
                        .check(decided.empty() ? nullptr : &decided[tests.size()]));
    tests.back().index = static_cast<int>(tests.size()) - 1;
    team.beat();
  }
  return tests;
}

}  // namespace

Precision precision_of(kernels::DataType type) { return *records::from_name<Precision>(name_of(type)); }

bool uses_nccl(std::span<const ReadyTest> tests) {
  return std::ranges::any_of(tests, [](const ReadyTest& test) {
    const records::TransportKind kind = test.settings.transport;
    return kind == records::TransportKind::nccl || kind == records::TransportKind::automatic;
  });
}

std::vector<ReadyTest> preflight(Team& team, Hardware& hardware, const plan::Plan& plan, bool planning_only) {
  // Ranks of different kinds would make different choices. Rank 0 always serves, so its choices stand.
  std::vector<ReadyTest> tests;
  std::vector<TestSettings> decided;
  team.agree("checking the plan", [&] {
    if (team.leads()) tests = check_all(team, hardware, plan, planning_only, {});
    for (const ReadyTest& test : tests) decided.push_back(test.settings);
  });
  broadcast(team.world(), decided);
  team.agree("checking the plan", [&] {
    if (!team.leads()) tests = check_all(team, hardware, plan, planning_only, decided);
  });
  for (ReadyTest& test : tests) {
    test.largest_batch = static_cast<int>(team.world().min(test.largest_batch));
    test.decoder_limits.pages = static_cast<int>(team.world().min(test.decoder_limits.pages));
    if (test.endpoint) check_ranks_agree(team, test);
    const records::TransportKind asked = plan.tests.at(test.index).settings.transport;
    if (asked == records::TransportKind::automatic && has_routes_to_try(team, test))
      test.settings.transport = asked;
    if (const auto note = foresee_request_shortage(test.settings, team.world().size()))
      test.notes.push_back(*note);
  }
  if (!planning_only) check_images(team, tests);
  return tests;
}

}  // namespace hpinfer::run

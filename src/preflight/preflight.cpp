#include "preflight/preflight.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "models/text_requests.hpp"
#include "preflight/input_digests.hpp"
#include "preflight/input_preflight.hpp"
#include "preflight/open_sweeps.hpp"
#include "preflight/steps.hpp"
#include "records/key_effects.hpp"

namespace hpinfer::preflight {
namespace {

using records::Precision;

/// Of an outside server's model that hpinfer does not know.
std::optional<load::Bounds> foreign_bounds(const TestSettings& settings) {
  if (!settings.asks_servers_for_text()) return load::Bounds{.latency_ms = 100};
  return settings.bounds == records::Bounds::interactive ? models::chat_workload.interactive
                                                         : models::chat_workload.server;
}

void fill_in_bounds(const plan::Test& test, const models::Model* model, TestSettings& settings) {
  if (settings.scenario != Scenario::server && !test.origins.contains("bounds")) return;
  const auto own = model != nullptr ? server_bounds(*model, settings.bounds) : foreign_bounds(settings);
  if (!own)
    test.refuse("bounds", "this model has no interactive bounds; set ttft_bound and tpot_bound instead");
  if (!settings.latency_bound_ms) settings.latency_bound_ms = own->latency_ms;
  if (!settings.ttft_bound_ms) settings.ttft_bound_ms = own->ttft_ms;
  if (!settings.tpot_bound_ms) settings.tpot_bound_ms = own->tpot_ms;
}

/// The tests of a plan, as one rank sees them. Tests with the same model share it.
class RankPreflight {
 public:
  explicit RankPreflight(const Site& where) : where_(where) {}

  /// `decided` is what rank 0 made of the test, or null on rank 0.
  ReadyTest check(plan::Test test, const TestSettings* decided) {
    if (decided != nullptr) {
      test.settings.precision = decided->precision;
      test.settings.tensor_parallel = decided->tensor_parallel;
      test.settings.expert_parallel = decided->expert_parallel.value_or(1);
      test.settings.pipeline_parallel = decided->pipeline_parallel.value_or(1);
    }
    // A built-in model has no other weights.
    if (models::is_builtin(test.settings.model)) test.settings.weights = records::WeightsKind::automatic;
    ReadyTest ready = check_kind(test, decided);
    ready->curve_start = test.curve_start;
    if (decided != nullptr) {
      ready->settings.expert_parallel = decided->expert_parallel;
      ready->settings.pipeline_parallel = decided->pipeline_parallel;
    }
    return ready;
  }

  void check_images() const { inputs_.check_images(where_.team); }

 private:
  ReadyTest check_kind(const plan::Test& test, const TestSettings* decided) {
    if (test.settings.probe) return {probe_test(test)};
    if (!test.settings.protocol) return {rank_test(test)};
    auto ready = served_test<HttpTest>(test, open_if_known);
    check_http_test(where_, test, decided, ready);
    return {ready};
  }

  [[nodiscard]] ProbeTest probe_test(const plan::Test& test) const {
    ProbeTest ready{{test.settings}};
    ready.offered = choose_device(where_, test, ready);
    const Precision asked = test.settings.precision;
    if (asked != Precision::automatic && asked != Precision::fp64)
      choose_precision(test, ready.offered, ready);
    return ready;
  }

  template <class Kind, class Open>
  Kind served_test(const plan::Test& test, const Open& open_model) {
    std::shared_ptr<const models::Model>& model = models_[identity_of(records::Reach::model, test.settings)];
    if (!model) model = open_model(test);
    Kind ready;
    ready.settings = test.settings;
    ready.model = model;
    inputs_.add_dataset(test, model.get(), ready);
    inputs_.add_digests(model.get(), ready, where_.team.heartbeat());
    add_trace(test, model.get(), ready);
    fill_in_bounds(test, model.get(), ready.settings);
    return ready;
  }

  RankTest rank_test(const plan::Test& test) {
    auto ready =
        served_test<RankTest>(test, [](const plan::Test& own) { return models::open_model(own.settings); });
    ready.precision = choose_precision(test, choose_device(where_, test, ready), ready);
    fit_to_memory(where_, test, ready);
    return ready;
  }

  Site where_;
  std::map<std::string, std::shared_ptr<const models::Model>> models_;
  InputPreflight inputs_;
};

/// Collective. Takes the limits of the rank with the least memory.
void agree_on_limits(const collectives::Communicator& world, TransportKind asked, RankTest& test) {
  test.largest_batch = static_cast<int>(world.min(test.largest_batch));
  if (auto* tokens = std::get_if<TokenServing>(&test.serving))
    tokens->limits.pages = static_cast<int>(world.min(tokens->limits.pages));
  // Where NCCL can be used, so can MPI, and `auto` stays open until it has tried both.
  const bool has_routes_to_try =
      world.any(test.uses_transport) && test.settings.transport == TransportKind::nccl;
  if (has_routes_to_try && !test.settings.for_accuracy()) test.settings.transport = asked;
}

void check_same_inputs(ranks::Team& team, std::span<const ReadyTest> tests) {
  team.require_same("comparing files", digest_lines(input_digests(tests)),
                    "The ranks see different files under one name; put them on a shared file system");
}

}  // namespace

bool uses_nccl(std::span<const ReadyTest> tests) {
  return std::ranges::any_of(tests, [](const ReadyTest& test) {
    return test->settings.transport == TransportKind::nccl ||
           test->settings.transport == TransportKind::automatic;
  });
}

plan::Plan expand_plan(const Site& where, plan::Plan plan) {
  if (std::ranges::none_of(plan.tests, has_open_sweep)) return plan;
  std::vector<SweptValues> settled;
  where.team.agree("checking the plan", [&] {
    if (!where.team.leads()) return;
    RankPreflight preflight(where);
    settled = settle_open_sweeps(where, plan.tests, [&](const plan::Test& test) {
      where.team.beat();
      return std::get<RankTest>(preflight.check(test, nullptr).kind);
    });
  });
  ranks::broadcast(where.team.world(), settled);
  const std::vector<plan::Test> written = std::exchange(plan.tests, {});
  for (const SweptValues& values : settled)
    plan.tests.push_back(values.applied_to(written.at(values.written)));
  return plan;
}

std::vector<ReadyTest> check_plan(const Site& where, const plan::Plan& plan) {
  ranks::Team& team = where.team;
  const bool planning_only = where.planning_only;
  RankPreflight preflight(where);
  std::vector<ReadyTest> tests;
  std::vector<TestSettings> decided;
  const auto check_all = [&] {
    for (int index = 0; index < std::ssize(plan.tests); ++index) {
      tests.push_back(preflight.check(plan.tests[index], team.leads() ? nullptr : &decided[index]));
      tests.back()->index = index;
      team.beat();
    }
  };
  // Ranks of different kinds would make different choices. Rank 0 always serves, so its choices stand.
  team.agree("checking the plan", [&] {
    if (team.leads()) check_all();
    for (const ReadyTest& test : tests) decided.push_back(test->settings);
  });
  ranks::broadcast(team.world(), decided);
  team.agree("checking the plan", [&] {
    if (!team.leads()) check_all();
  });

  for (const ReadyTest& test : tests) {
    if (const auto* http = std::get_if<HttpTest>(&test.kind)) check_ranks_agree(team, *http);
  }
  check_same_inputs(team, tests);

  for (ReadyTest& test : tests) {
    if (auto* own = std::get_if<RankTest>(&test.kind))
      agree_on_limits(team.world(), plan.tests.at(test->index).settings.transport, *own);
    // One rank's servers may take smaller batches than another's.
    if (test->settings.protocol && !planning_only)
      test->settings.batch = static_cast<int>(team.world().min(*test->settings.batch));
    if (const auto note = foresee_request_shortage(test, where.ranks())) test->notes.push_back(*note);
  }
  if (!planning_only) preflight.check_images();
  return tests;
}

}  // namespace hpinfer::preflight

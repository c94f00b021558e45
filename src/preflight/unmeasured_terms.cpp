#include "preflight/unmeasured_terms.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "preflight/steps.hpp"
#include "records/floors.hpp"
#include "verdict/score_rules.hpp"

namespace hpinfer::preflight {
namespace {

using records::Check;

/// Each of its answers completes "the job has ...", and is empty where the job lacks nothing.
class Shortcomings {
 public:
  Shortcomings(std::span<const ReadyTest> tests, int ranks, int nodes)
      : tests_(tests), ranks_(ranks), nodes_(nodes) {}

  [[nodiscard]] std::string for_floor(const records::Floor& floor) const {
    if (!floor.figure) return for_score();
    return floor.or_figure && for_figure(*floor.or_figure).empty() ? "" : for_figure(*floor.figure);
  }

  [[nodiscard]] std::string for_model(const std::string& model) const {
    const bool rated = any_test([&](const TestSettings& test) {
      return test.model == model && test.rates_devices() && !test.splits_model() && !test.for_accuracy();
    });
    return rated ? "" : "no Offline test of that model, unsplit and with placement local";
  }

  /// Only what the plan decides; the hardware may still withhold its evidence.
  [[nodiscard]] std::string for_check(Check check) const {
    if (check == Check::burn_in) return for_probe(Probe::burn);
    if (check == Check::link_nameplate) return for_figure(ProbeFigure::link_between_nodes);
    if (check == Check::link_peers) return for_probe(Probe::links);
    if (check == Check::link_data && !for_probe(Probe::links).empty())
      return for_figure(ProbeFigure::all_reduce);
    if (check == Check::device_nameplate && !for_probe(Probe::memory).empty()) return for_probe(Probe::gemm);
    return {};
  }

  [[nodiscard]] std::string for_gpus() const {
    return any_test([](const TestSettings& test) { return is_gpu(test.backend); }) ? "" : "no test on a GPU";
  }

  [[nodiscard]] std::string for_probe(Probe probe) const {
    const bool runs = any_test([&](const TestSettings& test) { return test.probe == probe; });
    return runs ? "" : fmt::format("no {} probe", name_of(probe));
  }

  [[nodiscard]] std::string for_figure(ProbeFigure figure) const {
    const records::ProbeFigureFacts& facts = facts_of(figure);
    if (std::string lacking = for_probe(facts.probe); !lacking.empty()) return lacking;
    if (facts.probe == Probe::links && nodes_ == 1) return "only one node";
    if (facts.probe == Probe::collectives && ranks_ == 1) return "only one rank";
    if (facts.probe == Probe::host_device) return for_gpus();
    if (facts.probe != Probe::gemm || multiplies_in(facts.precision)) return {};
    return fmt::format("no gemm probe in {}",
                       facts.precision == records::Precision::fp64 ? "fp64" : "16 bits");
  }

 private:
  [[nodiscard]] bool any_test(const auto& fits) const {
    return std::ranges::any_of(tests_, [&](const ReadyTest& test) { return fits(test->settings); });
  }

  [[nodiscard]] bool multiplies_in(records::Precision precision) const {
    return std::ranges::any_of(tests_, [&](const ReadyTest& test) {
      if (test->settings.probe != Probe::gemm) return false;
      if (test->settings.precision != records::Precision::automatic)
        return test->settings.precision == precision;
      return precision == records::Precision::fp64 ||
             std::ranges::count(std::get<ProbeTest>(test.kind).offered, precision, precision_of) > 0;
    });
  }

  [[nodiscard]] std::string for_score() const {
    const auto is_served = [&](const verdict::ScoredWorkload& workload) {
      return any_test([&](const TestSettings& test) {
        return test.model == workload.model && test.scenario == Scenario::server &&
               test.placement == records::Placement::spread;
      });
    };
    const bool scores = std::ranges::all_of(verdict::full_class.workloads, is_served) ||
                        std::ranges::all_of(verdict::small_class.workloads, is_served);
    return scores ? "" : "not the three Server tests of official.toml or small.toml";
  }

  std::span<const ReadyTest> tests_;
  int ranks_;
  int nodes_;
};

}  // namespace

std::vector<std::string> unmeasured_terms(const AcceptSettings& accept, std::span<const ReadyTest> tests,
                                          int ranks, int nodes) {
  const Shortcomings lacks(tests, ranks, nodes);
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view key, const std::string& lacking) {
    if (lacking.empty()) return;
    warnings.push_back(
        fmt::format("[accept] {}: the job has {}, so the verdict cannot be PASS", key, lacking));
  };
  for (const records::Floor& floor : records::floors) {
    if (accept.*floor.member) warn(floor.key, lacks.for_floor(floor));
  }
  for (const records::ModelFloor& floor : accept.model_floors)
    warn(key_of(floor), lacks.for_model(floor.model));
  const auto on_gpus = [&](const std::string& lacking) {
    return lacking.empty() ? lacks.for_gpus() : lacking;
  };
  if (accept.gemm_share) warn("gemm_share", on_gpus(lacks.for_probe(Probe::gemm)));
  if (accept.memory_share) warn("memory_share", on_gpus(lacks.for_probe(Probe::memory)));
  if (accept.link_share) warn("link_share", lacks.for_figure(ProbeFigure::link_between_nodes));
  if (accept.power_limit_w) warn("power_limit_w", lacks.for_gpus());
  std::vector<std::string> required = accept.require;
  if (nodes > 1) std::ranges::copy(accept.require_between_nodes, std::back_inserter(required));
  for (const std::string& name : required)
    warn("requires " + name, lacks.for_check(records::from_name<Check>(name).value()));
  return warnings;
}

}  // namespace hpinfer::preflight

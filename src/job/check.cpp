// `hpinfer check`: the parts that a measurement rests on, each tried by itself.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "collectives/ring_check.hpp"
#include "job/job.hpp"
#include "job/launch_checks.hpp"
#include "kernels/conformance/conformance.hpp"
#include "preflight/steps.hpp"
#include "preflight/transports.hpp"
#include "ranks/monitors.hpp"
#include "records/console.hpp"
#include "records/key_values.hpp"
#include "records/keys.hpp"

namespace hpinfer::job {
namespace {

enum class Outcome : std::uint8_t { pass, not_checked, fail };

struct Row {
  std::string name;
  Outcome outcome = Outcome::pass;
  double severity = 0;  ///< of rows with one name and outcome, the report shows the highest
  std::string detail;
  std::string place;
};

/// Kernels that a run has only on request are checked only on request.
struct Extras {
  bool fp8_attention = false;
  bool fp8_cache = false;
};

/// Whether the option `name` is fp8. It is removed, since a plan would want a model for it.
bool take_fp8_option(plan::Request& request, const std::string& name) {
  const auto option = request.options.extract(name);
  if (option.empty()) return false;
  const records::Key& key = records::find_key(name);
  TestSettings settings;
  try {
    key.field.read(settings, option.mapped());
  } catch (const records::BadValue& problem) {
    throw InputError(fmt::format("{} {}: {}", key.flag(), option.mapped(), problem.what()));
  }
  return !key.is_default(settings);
}

class Check {
 public:
  Check(ranks::Team& team, const plan::Plan& plan, Extras extras, bool force)
      : team_(team), hardware_(team, plan), asked_(plan.tests.front().settings), extras_(extras) {
    const preflight::ReadyTest ready = preflight::check_plan({team, hardware_}, plan).front();
    kind_ = ready->settings.backend;
    LaunchChecks launch(team, force);
    launch.check_placement(hardware_, std::span(&ready, 1));
    std::vector<std::string> warnings = launch.warnings();
    ranks::append(warnings, hardware_.backend_warnings());
    for (const std::string& warning : warnings) {
      if (team.leads()) records::say("hpinfer: warning: " + warning);
    }
    for (const plan::Test& test : plan.tests) precisions_.push_back(test.settings.precision);
  }

  records::ExitStatus run() {
    team_.agree("checking ops", [&] { check_ops(); });
    if (asked_.transport != TransportKind::nccl) check_transport(TransportKind::mpi);
    if (asked_.transport != TransportKind::mpi) check_transport(TransportKind::nccl);
    check_meters();
    return report();
  }

 private:
  [[nodiscard]] bool is_wanted(records::Precision precision) const {
    return std::ranges::any_of(precisions_, [&](records::Precision asked) {
      return asked == precision || asked == records::Precision::automatic;
    });
  }

  [[nodiscard]] std::vector<kernels::conformance::OpCase> cases_in(kernels::DataType type) const {
    auto cases = kernels::conformance::op_cases(type);
    if (extras_.fp8_attention && type == kernels::DataType::fp8)
      ranks::append(cases, kernels::conformance::fp8_attention_cases());
    if (extras_.fp8_cache) ranks::append(cases, kernels::conformance::fp8_cache_cases(type));
    return cases;
  }

  void refuse_extras_without_fp8(const kernels::Backend& backend) const {
    if ((extras_.fp8_attention || extras_.fp8_cache) &&
        std::ranges::count(backend.precisions(), kernels::DataType::fp8) == 0) {
      throw InputError(fmt::format("{} fp8: the {} backend has no fp8 here",
                                   extras_.fp8_cache ? "--kv-cache" : "--attention-precision",
                                   name_of(kind_)));
    }
    if (extras_.fp8_attention && !is_wanted(records::Precision::fp8))
      throw InputError("--attention-precision fp8: it applies only to the precision fp8");
  }

  void check_ops() {
    kernels::Backend& backend = hardware_.backend(kind_);
    refuse_extras_without_fp8(backend);
    for (const kernels::DataType type : backend.precisions()) {
      if (!is_wanted(preflight::precision_of(type))) continue;
      for (const auto& op_case : cases_in(type)) {
        const kernels::OpCheck op = kernels::check_op(backend, op_case, type);
        rows_.push_back({fmt::format("{} {}", name_of(type), op.op),
                         op.passed() ? Outcome::pass : Outcome::fail, op.error,
                         op.failure.empty() ? fmt::format("error {:.2g}, limit {:.2g}", op.error, op.limit)
                                            : op.failure});
        team_.beat();
      }
    }
    for (const auto& [key, plans] : backend.tuning()) {
      if (key.ends_with(" dropped")) rows_.push_back({key, Outcome::not_checked, 0, plans});
    }
  }

  [[nodiscard]] std::string_view transport_obstacle(TransportKind kind) const {
    if (team_.world().size() == 1) return "needs two ranks or more";
    if (kind == TransportKind::mpi) return {};
    return kind_ == BackendKind::cuda ? preflight::nccl_obstacle(hardware_) : "NCCL needs the cuda backend";
  }

  void check_transport(TransportKind kind) {
    Row row{.name = fmt::format("transport {}", name_of(kind)),
            .outcome = Outcome::not_checked,
            .detail = std::string(transport_obstacle(kind))};
    if (row.detail.empty()) {
      team_.together(fmt::format("checking {}", row.name), [&] {
        kernels::Device& device = hardware_.backend(kind_).device();
        const collectives::Route route = preflight::routes_for(team_, team_.world(), kind, device).front();
        const auto transport = preflight::open_transport(team_.world(), route, device);
        bool intact = true;
        for (const std::size_t bytes : {4U, 150'528U, 8U << 20U})
          intact &= pattern_survives_ring(team_.world(), *transport, device, bytes);
        row.outcome = intact ? Outcome::pass : Outcome::fail;
        row.detail = fmt::format("{}: {}", records::name_of(route),
                                 intact ? "4 B to 8 MB came intact from each rank to the next"
                                        : "data from the rank before arrived damaged");
      });
    }
    rows_.push_back(row);
  }

  void check_meters() {
    ranks::Monitors monitors(team_, hardware_);
    for (const records::EnergyReading& meter :
         ranks::read_idle_meters(team_, monitors.for_backend(kind_), 2)) {
      Row row{fmt::format("meter {} ({})", meter.meter, meter.scope), Outcome::not_checked, 0, meter.note,
              fmt::format("rank {}", meter.rank)};
      if (meter.energy_j) {
        row.severity = *meter.energy_j / meter.window_s;
        row.outcome = row.severity > 0 ? Outcome::pass : Outcome::fail;
        row.detail = fmt::format("{:.1f} W at rest, by {}", row.severity, meter.method);
      }
      rows_.push_back(row);
    }
    const auto is_meter = [](const Row& row) { return row.name.starts_with("meter"); };
    if (team_.leads() && std::ranges::none_of(rows_, is_meter))
      rows_.push_back({"meters", Outcome::not_checked, 0, "no NVML, RAPL, Cray or hwmon meter was found"});
  }

  /// One row for each check: that of the rank that did worst.
  std::vector<Row> worst_rows() {
    const RankInfo self = hardware_.describe();
    for (Row& row : rows_) {
      if (row.place.empty()) row.place = fmt::format("rank {} on {}", self.rank, self.host);
    }
    std::vector<Row> worst;
    std::map<std::string, std::size_t> places;
    for (const std::vector<Row>& rows : ranks::gather(team_.world(), rows_)) {
      for (const Row& row : rows) {
        const auto [entry, is_new] = places.try_emplace(row.name, worst.size());
        if (is_new) worst.push_back(row);
        Row& kept = worst[entry->second];
        if (std::tie(row.outcome, row.severity) > std::tie(kept.outcome, kept.severity)) kept = row;
      }
    }
    return worst;
  }

  records::ExitStatus report() {
    constexpr std::array words{"PASS", "NOT CHECKED", "FAIL"};
    std::array<int, words.size()> counts{};
    std::string text = fmt::format("hpinfer check: {} backend on {}, {} rank(s)\n", name_of(kind_),
                                   hardware_.backend(kind_).device().info().name, team_.world().size());
    for (const Row& row : worst_rows()) {
      const auto outcome = static_cast<std::size_t>(row.outcome);
      ++counts.at(outcome);
      text += fmt::format("{:<12}{:<52} {}{}\n", words.at(outcome), row.name, row.detail,
                          row.outcome == Outcome::fail ? fmt::format(" ({})", row.place) : "");
    }
    const auto [passed, not_checked, failed] = counts;
    text += fmt::format("Passed: {}. Failed: {}. Not checked: {}.\n", passed, failed, not_checked);
    team_.print(text);
    return team_.world().any(failed > 0) ? records::exit_invalid : records::exit_valid;
  }

  ranks::Team& team_;
  ranks::Hardware hardware_;
  TestSettings asked_;
  Extras extras_;
  BackendKind kind_ = BackendKind::automatic;
  std::vector<records::Precision> precisions_;
  std::vector<Row> rows_;
};

}  // namespace

int run_check(const JobOptions& options) {
  return ranks::Team::run(start_timeout_s(options), [&](ranks::Team& team) {
    refuse_singletons(team);
    check_same_program(team, options.force ? "check --force" : "check");
    plan::Plan plan;
    Extras extras;
    team.agree("reading the options", [&] {
      plan::Request request = options.request;
      extras = {take_fp8_option(request, "attention_precision"), take_fp8_option(request, "kv_cache")};
      plan = plan::make_plan(request);
      const TestSettings& first = plan.tests.front().settings;
      for (const plan::Test& test : plan.tests) {
        if (test.settings.backend != first.backend || test.settings.transport != first.transport)
          throw InputError("check takes one backend and one transport at a time");
      }
    });
    check_same_plan(team, plan);
    team.set_timeout(plan.tests.front().settings.timeout_s);
    return Check(team, plan, extras, options.force).run();
  });
}

}  // namespace hpinfer::job

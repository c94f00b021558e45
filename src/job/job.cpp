// The protocol: preflight, then load, warm up, measure, check and save for each test, then the retests
// of suspects, then the report.
#include "job/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>

#include "collectives/timed_traffic.hpp"
#include "job/dry_run.hpp"
#include "job/launch_checks.hpp"
#include "job/result_writer.hpp"
#include "measure/expected_time.hpp"
#include "measure/http_servers.hpp"
#include "measure/rank_servers.hpp"
#include "measure/scenarios.hpp"
#include "plan/user_conf.hpp"
#include "preflight/unmeasured_terms.hpp"
#include "ranks/monitors.hpp"
#include "ranks/stop_signal.hpp"
#include "results/report.hpp"
#include "verdict/score_span.hpp"
#include "verdict/steadiness.hpp"

namespace hpinfer::job {
namespace {

using probes::Purpose;

plan::Plan read_plan(ranks::Team& team, JobOptions& options) {
  plan::Request& request = options.request;
  team.agree("reading the deck", [&] {
    if (team.leads() && !request.deck_path.empty()) request.deck_text = plan::read_deck(request.deck_path);
    if (team.leads() && !request.user_conf_path.empty())
      request.user_conf_text = plan::read_user_conf(request.user_conf_path);
  });
  ranks::broadcast(team.world(), request.user_conf_text);
  ranks::broadcast(team.world(), request.deck_text);
  plan::Plan plan;
  team.agree("reading the deck", [&] { plan = plan::make_plan(request, team.heartbeat()); });
  check_same_plan(team, plan);
  return plan;
}

std::string headline_of(const TestResult& run) {
  const auto each = tokens_per_s_per_user(run);
  if (run.users && each)
    return fmt::format("{:.1f} tokens/s, {:.1f} for each user", run.tokens->tokens_per_s, *each);
  return fmt::format("{:.1f} samples/s", run.samples_per_s);
}

std::optional<preflight::JobShape> imagined_job(ranks::Team& team, const JobOptions& options) {
  std::optional<preflight::JobShape> shape;
  team.agree("reading the command line", [&] {
    if (!options.plan_for) return;
    if (team.world().size() > 1)
      throw InputError("--plan-for names the ranks itself; start it without mpirun or srun");
    shape = preflight::parse_job_shape(*options.plan_for);
  });
  return shape;
}

class Job {
 public:
  Job(ranks::Team& team, JobOptions options, const plan::Plan& plan, Outputs* outputs)
      : team_(team),
        outputs_(outputs),
        options_(std::move(options)),
        progress_(team.leads()),
        hardware_(team, plan),
        site_{team, hardware_, options_.dry_run, imagined_job(team, options_)},
        plan_(preflight::expand_plan(site_, plan)),
        planned_(preflight::check_plan(site_, plan_)),
        writer_(team, hardware_, plan_, planned_, options_, outputs),
        monitors_(team, hardware_),
        models_(team, hardware_, progress_) {
    tests_ = writer_.unfinished(planned_);
    LaunchChecks launch(team, options_.force || options_.dry_run);
    if (!site_.imagined) {
      launch.check_placement(hardware_, tests_);
      launch.check_time_limit(tests_, options_.resume);
    }
    const std::vector<int> nodes = site_.nodes();
    std::set<std::string> of_inputs;
    for (const preflight::ReadyTest& test : tests_)
      of_inputs.insert(test->warnings.begin(), test->warnings.end());
    std::vector<std::string> noted(of_inputs.begin(), of_inputs.end());
    ranks::append(noted, launch.warnings());
    for (const preflight::ReadyTest& test : tests_) {
      if (const auto warning = verdict::foresee_unofficial_layout(test->settings, nodes))
        noted.push_back(fmt::format("test {}: {}", test->index + 1, *warning));
    }
    const auto of_terms = preflight::unmeasured_terms(plan.accept.value_or(AcceptSettings{}), planned_,
                                                      site_.ranks(), std::ranges::max(nodes) + 1);
    const auto has_users = [](const preflight::ReadyTest& test) {
      return test->settings.scenario == Scenario::users;
    };
    if (!options_.mlperf_logs.empty() && std::ranges::any_of(tests_, has_users))
      noted.emplace_back("--mlperf-logs leaves out the users scenario, which LoadGen does not have");
    for (const auto& warnings : {plan.warnings, of_terms, hardware_.backend_warnings(), noted}) {
      for (const std::string& warning : warnings) progress_.say("hpinfer: warning: " + warning);
    }
    for (const std::string& warning : noted) writer_.add_note(warning);
  }

  records::ExitStatus run() {
    if (options_.dry_run) {
      team_.print(team_.leads() ? describe_plan(writer_.result(), tests_, site_.imagined) : "");
      return records::exit_valid;
    }
    team_.sentry().enforce_stops(false);
    if (tests_.empty() && !writer_.next_retest()) {
      progress_.say(fmt::format("{} has every run already", result_file()));
      writer_.save();
    } else {
      if (probes_links_over_nccl()) collectives::prepare_nccl_for_pairs();
      writer_.watch_health(preflight::uses_nccl(planned_));
    }
    try {
      for (std::span<const preflight::ReadyTest> rest = tests_; !rest.empty();) {
        const std::size_t skipped = skip_if_curve_has_ended(rest);
        if (skipped == 0) run_test(rest.front(), Purpose::survey);
        rest = rest.subspan(std::max<std::size_t>(skipped, 1));
      }
      while (const auto index = writer_.next_retest()) run_test(planned_.at(*index), Purpose::retest);
    } catch (const ranks::Stopped&) {
      team_.sentry().enforce_stops(false);
      writer_.save();
      progress_.say(
          fmt::format("hpinfer: stopped by a signal; to run the rest, add --resume -o {}", result_file()));
      report();
      return records::exit_stopped;
    }
    writer_.catch_up();
    report();
    return writer_.passed() ? records::exit_valid : records::exit_invalid;
  }

 private:
  [[nodiscard]] bool probes_links_over_nccl() const {
    return std::ranges::any_of(planned_, [](const preflight::ReadyTest& test) {
      return test->settings.probe == Probe::links && test->settings.transport == TransportKind::nccl;
    });
  }

  /// Returns how many tests it has skipped, from the first on.
  std::size_t skip_if_curve_has_ended(std::span<const preflight::ReadyTest> tests) {
    const preflight::ReadyTest& next = tests.front();
    if (!next->curve_start || next->finished_runs > 0) return 0;
    const std::string reason = ranks::decided_by_first(team_.world(), [&] {
      return verdict::why_curve_ends(writer_.result().tests, *next->curve_start, next->index).value_or("");
    });
    if (reason.empty()) return 0;
    const auto end = std::ranges::find_if(
        tests, [&](const preflight::ReadyTest& test) { return test->curve_start != next->curve_start; });
    const std::span skipped(tests.begin(), end);
    progress_.say("    the curve ends here: " + reason);
    writer_.skip(skipped, reason);
    return skipped.size();
  }

  void run_test(const preflight::ReadyTest& test, Purpose purpose) {
    if (team_.world().any(ranks::stop_requested())) throw ranks::Stopped{};
    // So that no save falls into its window.
    if (test->settings.for_accuracy() || measure::expected_time(test->settings).most_s > 0.5)
      writer_.catch_up();
    team_.set_timeout(test->settings.timeout_s);
    progress_.say(fmt::format("[{}/{}{}] {}", test->index + 1, writer_.result().plan.size(),
                              purpose == Purpose::retest ? ", again for a suspect" : "",
                              results::describe(test->settings)));
    // Loading has long steps that look for no signal.
    team_.sentry().enforce_stops(true);
    // Idle power is measured before a probe has heated anything.
    telemetry::Monitor& monitor = monitors_.for_backend(test->settings.backend);
    std::visit([&](const auto& kind) { run_kind(kind, monitor, purpose); }, test.kind);
  }

  void run_kind(const preflight::ProbeTest& test, telemetry::Monitor& /*monitor*/, Purpose purpose) {
    models_.unload();
    team_.sentry().enforce_stops(false);
    ProbeResult probe = measure::run_probe(context_, test, purpose);
    progress_.say(probe.valid ? "    VALID" : "    INVALID");
    keep(std::move(probe), purpose);
  }

  void run_kind(const preflight::RankTest& test, telemetry::Monitor& monitor, Purpose purpose) {
    measure::RankServers system(context_, test, models_.prepare(test, tests_), monitor);
    run_repeats(system, purpose);
  }

  void run_kind(const preflight::HttpTest& test, telemetry::Monitor& monitor, Purpose purpose) {
    // The servers may share this rank's GPU.
    models_.unload();
    measure::HttpServers system(context_, test, models_, monitor);
    run_repeats(system, purpose);
  }

  void run_repeats(measure::SystemUnderTest& system, Purpose purpose) {
    team_.sentry().enforce_stops(false);
    const preflight::PlannedTest& test = system.test();
    const bool retests = purpose == Purpose::retest;
    const int end = test.settings.repeat + (retests ? 1 : 0);
    for (int repeat = retests ? test.settings.repeat : test.finished_runs; repeat < end; ++repeat) {
      TestResult run = measure::run_scenario(context_, system, repeat, writer_.result().tests);
      run.test_index = test.index;
      run.repeat_index = repeat;
      progress_.say(fmt::format("    {}, {}", headline_of(run), run.valid ? "VALID" : "INVALID"));
      keep(std::move(run), purpose);
    }
  }

  void keep(auto run, Purpose purpose) {
    if (purpose == Purpose::retest) {
      writer_.add_retest(std::move(run));
    } else {
      writer_.add(std::move(run));
    }
  }

  [[nodiscard]] std::string result_file() const { return outputs_ != nullptr ? outputs_->result_file() : ""; }

  void report() const {
    const std::string text = team_.leads() ? results::report(writer_.result(), options_.length) : "";
    try {
      team_.print(fmt::format("\n{}\nSaved in {}\n", text, result_file()));
    } catch (const ranks::AgreedError& error) {
      throw ranks::AgreedError(error.status,
                               fmt::format("{}. The result is saved in {}", error.what(), result_file()));
    }
  }

  ranks::Team& team_;
  Outputs* outputs_;  ///< on rank 0
  JobOptions options_;
  ranks::Progress progress_;
  ranks::Hardware hardware_;
  preflight::Site site_;
  plan::Plan plan_;  ///< expanded
  std::vector<preflight::ReadyTest> planned_;
  std::vector<preflight::ReadyTest> tests_;  ///< those with runs left
  ResultWriter writer_;
  ranks::Monitors monitors_;
  workloads::ModelCache models_;
  measure::JobContext context_{team_, hardware_, progress_, writer_.result().ranks};
};

}  // namespace

int run_job(JobOptions options) {
  // A scheduler's warning may come at any time, and SIGUSR1 would otherwise end the rank.
  ranks::catch_stop_signals();
  return ranks::Team::run(start_timeout_s(options), [&](ranks::Team& team) {
    refuse_singletons(team);
    check_same_program(
        team, fmt::format("run{}{}", options.dry_run ? " --dry-run" : "", options.force ? " --force" : ""));
    const plan::Plan plan = read_plan(team, options);
    team.set_timeout(plan.tests.front().settings.timeout_s);
    std::unique_ptr<Outputs> outputs;
    team.agree("claiming the files to write", [&] {
      if (team.leads()) outputs = std::make_unique<Outputs>(options, plan, team.heartbeat());
    });
    return Job(team, options, plan, outputs.get()).run();
  });
}

}  // namespace hpinfer::job

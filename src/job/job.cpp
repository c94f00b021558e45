// The protocol: preflight, then load, warm up, measure, check and save for each test, then the report.
#include "job/job.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "job/dry_run.hpp"
#include "job/launch_checks.hpp"
#include "job/result_writer.hpp"
#include "measure/http_servers.hpp"
#include "measure/rank_servers.hpp"
#include "measure/scenarios.hpp"
#include "plan/user_conf.hpp"
#include "ranks/monitors.hpp"
#include "ranks/stop_signal.hpp"
#include "results/file.hpp"
#include "results/report.hpp"

namespace hpinfer::job {
namespace {

std::string unused_output_name() {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  // Jobs of an array start in the same second and the same folder.
  const char* const job = std::getenv("SLURM_JOB_ID");
  const std::string stem =
      fmt::format("hpinfer-{:%Y%m%dT%H%M%S}Z{}", now, job ? fmt::format("-{}", job) : "");
  std::string name = stem + ".h5";
  for (int copy = 2; std::filesystem::exists(name); ++copy) name = fmt::format("{}-{}.h5", stem, copy);
  return name;
}

void check_outputs(JobOptions& options, const plan::Plan& plan) {
  if (options.output.empty()) options.output = unused_output_name();
  results::check_writable(options.output, options.overwrite || options.resume);
  const auto whole = [](const std::string& path) {
    return weakly_canonical(std::filesystem::absolute(path));
  };
  std::map<std::filesystem::path, std::string> taken{{whole(options.output), "the result file"}};
  for (const auto& [flag, path] :
       {std::pair("--junit", options.junit), {"--predictions", options.predictions}}) {
    if (path.empty()) continue;
    results::check_writable(path, options.overwrite || options.resume);
    if (const auto [first, is_new] = taken.try_emplace(whole(path), fmt::format("the file of {}", flag));
        !is_new)
      throw InputError(fmt::format("{} {}: this is {}; name another", flag, path, first->second));
  }
  const auto predicts = [](const plan::Test& test) { return test.settings.for_accuracy(); };
  if (!options.predictions.empty() && std::ranges::none_of(plan.tests, predicts))
    throw InputError("--predictions: no test makes any; add --mode accuracy");
}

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
  team.agree("reading the deck", [&] {
    plan = plan::make_plan(request);
    if (team.leads()) check_outputs(options, plan);
  });
  return plan;
}

class Job {
 public:
  Job(ranks::Team& team, JobOptions options, const plan::Plan& plan)
      : team_(team),
        options_(std::move(options)),
        progress_(team.leads()),
        hardware_(team, plan),
        tests_(preflight::check_plan(team, hardware_, plan, options_.dry_run)),
        writer_(team, hardware_, plan, tests_, options_),
        monitors_(team, hardware_),
        models_(team, hardware_, progress_) {
    tests_ = writer_.unfinished(std::move(tests_));
    LaunchChecks launch(team, options_.force || options_.dry_run);
    launch.check_placement(hardware_, tests_);
    launch.check_time_limit(tests_, options_.resume);
    for (const auto& warnings : {plan.warnings, hardware_.backend_warnings(), launch.warnings()}) {
      for (const std::string& warning : warnings) progress_.say("hpinfer: warning: " + warning);
    }
    for (const std::string& warning : launch.warnings()) writer_.add_note(warning);
  }

  records::ExitStatus run() {
    if (options_.dry_run) {
      if (team_.leads()) fmt::print("{}", describe_plan(writer_.result(), tests_));
      return records::exit_valid;
    }
    if (tests_.empty()) {
      progress_.say(fmt::format("{} has every run already", options_.output));
      writer_.save();
    } else {
      writer_.watch_health(preflight::uses_nccl(tests_));
    }
    try {
      for (const preflight::ReadyTest& test : tests_) run_test(test);
    } catch (const ranks::Stopped&) {
      progress_.say(
          fmt::format("hpinfer: stopped by a signal; to run the rest, add --resume -o {}", options_.output));
      writer_.save();
      report();
      return records::exit_stopped;
    }
    report();
    return writer_.passed() ? records::exit_valid : records::exit_invalid;
  }

 private:
  void run_test(const preflight::ReadyTest& test) {
    if (team_.world().any(ranks::stop_requested())) throw ranks::Stopped{};
    team_.set_timeout(test->settings.timeout_s);
    progress_.say(fmt::format("[{}/{}] {}", test->index + 1, writer_.result().plan.size(),
                              results::describe(test->settings)));
    // Idle power is measured before a probe has heated anything.
    telemetry::Monitor& monitor = monitors_.for_backend(test->settings.backend);
    std::visit([&](const auto& kind) { run_kind(kind, monitor); }, test.kind);
  }

  void run_kind(const preflight::ProbeTest& test, telemetry::Monitor& /*monitor*/) {
    models_.unload();
    ProbeResult probe = measure::run_probe(context_, test);
    progress_.say(probe.valid ? "    VALID" : "    INVALID");
    writer_.add(std::move(probe));
  }

  void run_kind(const preflight::RankTest& test, telemetry::Monitor& monitor) {
    measure::RankServers system(context_, test, models_.prepare(test, tests_), monitor);
    run_repeats(system);
  }

  void run_kind(const preflight::HttpTest& test, telemetry::Monitor& monitor) {
    // The servers may share this rank's GPU.
    models_.unload();
    measure::HttpServers system(context_, test, models_, monitor);
    run_repeats(system);
  }

  void run_repeats(measure::SystemUnderTest& system) {
    const preflight::PlannedTest& test = system.test();
    for (int repeat = test.finished_runs; repeat < test.settings.repeat; ++repeat) {
      TestResult run = measure::run_scenario(context_, system, repeat, writer_.result().tests);
      run.test_index = test.index;
      run.repeat_index = repeat;
      progress_.say(
          fmt::format("    {:.1f} samples/s, {}", run.samples_per_s, run.valid ? "VALID" : "INVALID"));
      writer_.add(std::move(run));
    }
  }

  void report() const {
    if (team_.leads())
      fmt::print("\n{}\nSaved in {}\n", results::report(writer_.result(), options_.length), options_.output);
  }

  ranks::Team& team_;
  JobOptions options_;
  ranks::Progress progress_;
  ranks::Hardware hardware_;
  std::vector<preflight::ReadyTest> tests_;
  ResultWriter writer_;
  ranks::Monitors monitors_;
  workloads::ModelCache models_;
  measure::JobContext context_{team_, hardware_, progress_, writer_.result().ranks};
};

}  // namespace

int run_job(JobOptions options) {
  // A scheduler's warning may come at any time, and SIGUSR1 would otherwise end the rank.
  ranks::catch_stop_signals();
  return ranks::Team::run([&](ranks::Team& team) {
    check_ranks_belong_together(team);
    const plan::Plan plan = read_plan(team, options);
    team.set_timeout(plan.tests.front().settings.timeout_s);
    return Job(team, options, plan).run();
  });
}

}  // namespace hpinfer::job

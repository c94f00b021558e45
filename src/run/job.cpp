// The protocol: preflight, then load, warm up, measure, check and save for each test, then the report.
#include "run/job.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "plan/user_conf.hpp"
#include "results/file.hpp"
#include "results/report.hpp"
#include "run/dry_run.hpp"
#include "run/endpoint_bench.hpp"
#include "run/launch.hpp"
#include "run/logbook.hpp"
#include "run/monitors.hpp"
#include "run/probe_run.hpp"
#include "run/scenarios.hpp"
#include "run/stop_signal.hpp"
#include "run/test_bench.hpp"

namespace hpinfer::run {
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
      throw records::InputError(fmt::format("{} {}: this is {}; name another", flag, path, first->second));
  }
  const auto predicts = [](const plan::Test& test) { return test.settings.for_accuracy(); };
  if (!options.predictions.empty() && std::ranges::none_of(plan.tests, predicts))
    throw records::InputError("--predictions: no test makes any; add --mode accuracy");
}

plan::Plan read_plan(Team& team, JobOptions& options) {
  plan::Request& request = options.request;
  team.agree("reading the deck", [&] {
    if (team.leads() && !request.deck_path.empty()) request.deck_text = plan::read_deck(request.deck_path);
    if (team.leads() && !request.user_conf_path.empty())
      request.user_conf_text = plan::read_user_conf(request.user_conf_path);
  });
  broadcast(team.world(), request.user_conf_text);
  broadcast(team.world(), request.deck_text);
  plan::Plan plan;
  team.agree("reading the deck", [&] {
    plan = plan::make_plan(request);
    if (team.leads()) check_outputs(options, plan);
  });
  return plan;
}

class Job {
 public:
  Job(Team& team, JobOptions options, const plan::Plan& plan)
      : team_(team),
        options_(std::move(options)),
        progress_(team.leads()),
        hardware_(team, plan),
        tests_(preflight(team, hardware_, plan, options_.dry_run)),
        logbook_(team, hardware_, plan, tests_, options_),
        monitors_(team, hardware_),
        models_(team, hardware_, progress_) {
    tests_ = logbook_.unfinished(std::move(tests_));
    LaunchChecks launch(team, options_.force || options_.dry_run);
    launch.check_placement(hardware_, tests_);
    launch.check_time_limit(tests_, options_.resume);
    for (const std::string& warning : plan.warnings) progress_.say("hpinfer: warning: " + warning);
    for (const std::string& warning : hardware_.backend_warnings())
      progress_.say("hpinfer: warning: " + warning);
    for (const std::string& warning : launch.warnings()) {
      progress_.say("hpinfer: warning: " + warning);
      logbook_.add_note(warning);
    }
  }

  records::ExitStatus run() {
    if (options_.dry_run) {
      if (team_.leads()) fmt::print("{}", describe_plan(logbook_.result(), tests_));
      return records::exit_valid;
    }
    if (tests_.empty()) {
      progress_.say(fmt::format("{} has every run already", options_.output));
      logbook_.save();
    } else {
      logbook_.watch_health(uses_nccl(tests_));
    }
    try {
      for (const ReadyTest& test : tests_) run_test(test);
    } catch (const Stopped&) {
      progress_.say(
          fmt::format("hpinfer: stopped by a signal; to run the rest, add --resume -o {}", options_.output));
      logbook_.save();
      report();
      return records::exit_stopped;
    }
    report();
    return logbook_.passed() ? records::exit_valid : records::exit_invalid;
  }

 private:
  void run_test(const ReadyTest& test) {
    if (team_.world().any(stop_requested())) throw Stopped{};
    team_.set_timeout(test.settings.timeout_s);
    progress_.say(fmt::format("[{}/{}] {}", test.index + 1, logbook_.result().plan.size(),
                              results::describe(test.settings)));
    // Idle power is measured before a probe has heated anything.
    telemetry::Monitor& monitor = monitors_.for_backend(test.settings.backend);
    const Facilities facilities{team_, hardware_, progress_, logbook_.result().ranks};
    test.settings.probe ? probe(facilities, test) : serve(facilities, test, monitor);
  }

  void probe(const Facilities& facilities, const ReadyTest& test) {
    models_.unload();
    records::ProbeResult probe = run_probe(facilities, test);
    probe.test_index = test.index;
    progress_.say(probe.valid ? "    VALID" : "    INVALID");
    logbook_.add(std::move(probe));
  }

  std::unique_ptr<Bench> make_bench(const Facilities& facilities, const ReadyTest& test,
                                    telemetry::Monitor& monitor) {
    if (test.endpoint) {
      // The servers may share this rank's GPU.
      models_.unload();
      return std::make_unique<EndpointBench>(facilities, test, monitor, host_answers_);
    }
    const ModelCache::Entry model = models_.prepare(std::span(tests_).subspan(&test - tests_.data()));
    return std::make_unique<TestBench>(facilities, test, model, monitor);
  }

  void serve(const Facilities& facilities, const ReadyTest& test, telemetry::Monitor& monitor) {
    const std::unique_ptr<Bench> bench = make_bench(facilities, test, monitor);
    for (int repeat = test.finished_runs; repeat < test.settings.repeat; ++repeat) {
      records::TestResult run = run_scenario(facilities, *bench, test, repeat, logbook_.result().tests);
      run.test_index = test.index;
      run.repeat_index = repeat;
      progress_.say(
          fmt::format("    {:.1f} samples/s, {}", run.samples_per_s, run.valid ? "VALID" : "INVALID"));
      logbook_.add(std::move(run));
    }
  }

  void report() const {
    if (team_.leads()) fmt::print("\n{}\nSaved in {}\n", results::report(logbook_.result()), options_.output);
  }

  Team& team_;
  JobOptions options_;
  Progress progress_;
  Hardware hardware_;
  std::vector<ReadyTest> tests_;
  Logbook logbook_;
  Monitors monitors_;
  ModelCache models_;
  HostAnswers host_answers_;
};

}  // namespace

int run_job(JobOptions options) {
  // A scheduler's warning may come at any time, and SIGUSR1 would otherwise end the rank.
  catch_stop_signals();
  return Team::run([&](Team& team) {
    check_ranks_belong_together(team);
    const plan::Plan plan = read_plan(team, options);
    team.set_timeout(plan.tests.front().settings.timeout_s);
    return Job(team, options, plan).run();
  });
}

}  // namespace hpinfer::run

#include "measure/scenarios.hpp"

#include <fmt/ranges.h>

#include <ranges>
#include <utility>

#include "load/rate_search.hpp"
#include "measure/suspension.hpp"
#include "records/key_effects.hpp"
#include "verdict/steadiness.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::measure {
namespace {

class ScenarioRun {
 public:
  ScenarioRun(const JobContext& context, SystemUnderTest& system, int repeat_index)
      : context_(context),
        team_(context.team),
        progress_(context.progress),
        system_(system),
        settings_(system.test().settings),
        next_run_(100 * repeat_index),
        wrong_runs_(context.ranks.size()) {
    for (const RankInfo& rank : context.ranks) hosts_.push_back(rank.host);
  }

  TestResult run(const std::vector<TestResult>& earlier) {
    system_.get_ready(
        [&](const load::Demand& demand, const std::string& label) { return measure(demand, label); });
    if (settings_.for_accuracy()) {
      full_run(0, system_.test().dataset->size());
    } else if (settings_.scenario == Scenario::users) {
      steady_run();
    } else if (settings_.scenario != Scenario::server || settings_.rate_per_s) {
      full_run(settings_.rate_per_s.value_or(0), settings_.min_requests);
    } else if (settings_.load) {
      stretched_run(*settings_.load * capacity(earlier));
    } else {
      search();
    }
    if (!team_.leads()) return {};
    // An answer that was wrong at any time counts against the hardware that gave it.
    if (result_.valid && !wrong_earlier_.empty()) {
      result_.valid = false;
      for (const std::string& reason : wrong_earlier_)
        result_.reasons.push_back("before the timed run, " + reason);
    }
    for (RankRow& row : result_.ranks)
      row.wrong_before = wrong_runs_[row.rank] - (verdict::answered_wrongly(row, result_) ? 1 : 0);
    ranks::append(result_.notes, suspensions_);
    result_.batch_tuned = !settings_.batch;
    result_.search = std::move(steps_);
    system_.conclude(result_, hosts_);
    return std::move(result_);
  }

 private:
  TestResult measure(load::Demand demand, const std::string& label) {
    demand.seed = settings_.seed;
    demand.run = next_run_++;
    if (demand.scenario == Scenario::server || demand.scenario == Scenario::users)
      demand.bounds = load::Bounds::of(settings_);
    demand.variation = load::arrival_variation(settings_);
    if (demand.scenario == Scenario::users) {
      demand.users = *settings_.concurrency;
      demand.think_time_s = settings_.think_time_s.value_or(0);
    }
    TestResult result;
    const auto attempt = [&] {
      result = system_.run(demand, label);
      if (wrong_earlier_.empty()) wrong_earlier_ = verdict::wrong_answers(result, hosts_);
      for (const RankRow& row : result.ranks) {
        if (verdict::answered_wrongly(row, result)) ++wrong_runs_[row.rank];
      }
    };
    ranks::append(suspensions_, repeat_if_suspended(context_, label, attempt));
    return result;
  }

  double measure_capacity() {
    const TestResult result = measure({.duration_s = capacity_run_s(settings_)}, "capacity");
    // If nothing was answered, the test goes on at a low rate, to show how the servers fail.
    return ranks::decided_by_first(team_.world(),
                                   [&] { return result.requests > 0 ? result.samples_per_s : 10.0; });
  }

  double capacity(const std::vector<TestResult>& earlier) {
    const double known_per_s = ranks::decided_by_first(team_.world(), [&] {
      for (const TestResult& test : earlier | std::views::reverse) {
        if (shows_capacity(test, system_.capacity_settings())) return test.samples_per_s;
      }
      return 0.0;
    });
    return known_per_s > 0 ? known_per_s : measure_capacity();
  }

  TestResult judged_run(double rate_per_s, std::int64_t min_requests) {
    TestResult run = measure({.scenario = settings_.scenario,
                              .duration_s = settings_.duration_s,
                              .min_requests = min_requests,
                              .rate_per_s = rate_per_s,
                              .counts = true,
                              .each_once = settings_.for_accuracy()},
                             "measuring");
    if (!settings_.for_accuracy()) run.settings.min_requests = min_requests;
    if (team_.leads()) verdict::judge(run, hosts_);
    return run;
  }

  void full_run(double rate_per_s, std::int64_t min_requests) {
    result_ = judged_run(rate_per_s, min_requests);
  }

  /// A system that was still warming up, or was disturbed, may be steady at the next try.
  void steady_run() {
    constexpr int most_tries = 3;
    std::vector<double> drifts_percent;
    for (int tries = 1;; ++tries) {
      full_run(0, settings_.min_requests);
      if (tries == most_tries ||
          !ranks::decided_by_first(team_.world(), [&] { return verdict::only_drifted(result_); }))
        break;
      progress_.say("    the rate drifted, so it runs again");
      if (team_.leads()) drifts_percent.push_back(100 * *result_.users->drift);
    }
    if (drifts_percent.empty()) return;
    result_.notes.push_back(
        fmt::format("It ran again, since at first it was not steady: its rate drifted by {:+.0f}%.",
                    fmt::join(drifts_percent, "% and ")));
  }

  [[nodiscard]] std::int64_t stretched_requests(double rate_per_s) const {
    return std::max(settings_.min_requests, load::stretched_requests(settings_.duration_s, rate_per_s));
  }

  void stretched_run(double rate_per_s) {
    // A user who names a count has chosen the length.
    full_run(rate_per_s,
             settings_.min_requests > 0 ? settings_.min_requests : stretched_requests(rate_per_s));
  }

  void note_step(const TestResult& run, bool confirming, bool passed) {
    const auto p99 = [](const std::optional<LatencySummary>& summary) {
      return summary ? std::optional(summary->p99_ms) : std::nullopt;
    };
    const records::TokenFigures tokens = run.tokens.value_or(records::TokenFigures{});
    const records::SearchStep& step = steps_.emplace_back(
        records::SearchStep{confirming, *run.rate_offered_per_s, run.duration_s, run.requests,
                            p99(run.latency), passed, p99(tokens.ttft), p99(tokens.tpot), run.over_bound});
    progress_.say(fmt::format("    {} {:.1f} requests/s: {}", confirming ? "full run at" : "trial at",
                              step.rate_per_s, passed ? "passed" : "failed"));
  }

  load::RateEvidence short_trial(double rate_per_s) {
    const TestResult run =
        measure({.scenario = Scenario::server,
                 .duration_s = load::short_trial_duration_s(settings_.duration_s, rate_per_s),
                 .rate_per_s = rate_per_s,
                 .is_trial = true},
                "trial");
    if (!team_.leads()) return {};
    const auto scheduled = static_cast<std::int64_t>(rate_per_s * settings_.duration_s);
    const load::RateEvidence evidence =
        verdict::trial_evidence(run, std::max(scheduled, stretched_requests(rate_per_s)));
    note_step(run, false, evidence.passed);
    return evidence;
  }

  /// A valid run stays the result until a faster one is valid, or an answer is wrong.
  load::RateEvidence confirm(double rate_per_s, std::int64_t min_requests) {
    TestResult run = judged_run(rate_per_s, min_requests);
    if (!team_.leads()) return {};
    note_step(run, true, run.valid);
    load::RateEvidence evidence = verdict::full_run_evidence(run);
    evidence.wrong_answers = !wrong_earlier_.empty();
    if (run.valid || !result_.valid || evidence.wrong_answers) result_ = std::move(run);
    return evidence;
  }

  load::RateEvidence run_trial(const load::RateTrial& trial) {
    using Kind = load::RateTrial::Kind;
    if (trial.kind == Kind::short_trial) return short_trial(trial.rate_per_s);
    return confirm(trial.rate_per_s,
                   trial.kind == Kind::full ? stretched_requests(trial.rate_per_s) : settings_.min_requests);
  }

  /// Rank 0 searches, and tells the others what to run.
  void search() {
    const load::SearchSetup setup{measure_capacity(), settings_.duration_s, settings_.min_requests};
    const auto announce = [&](std::optional<load::RateTrial> trial) {
      ranks::broadcast(team_.world(), trial);
      return trial;
    };
    if (!team_.leads()) {
      while (const auto trial = announce({})) run_trial(*trial);
      return;
    }
    const records::RateBracket bracket =
        load::search_rate(setup, [&](const load::RateTrial& trial) { return run_trial(*announce(trial)); });
    announce({});
    result_.bracket = bracket;
  }

  const JobContext& context_;
  ranks::Team& team_;
  ranks::Progress& progress_;
  SystemUnderTest& system_;
  const TestSettings& settings_;
  int next_run_;
  std::vector<int> wrong_runs_;  ///< by rank
  std::vector<std::string> hosts_;
  std::vector<std::string> wrong_earlier_;
  std::vector<std::string> suspensions_;
  std::vector<records::SearchStep> steps_;
  TestResult result_;
};

}  // namespace

bool shows_capacity(const TestResult& earlier, const TestSettings& wanted) {
  TestSettings asked = earlier.settings;
  if (!wanted.batch) asked.batch.reset();
  if (!earlier.route_trials.empty()) asked.transport = TransportKind::automatic;
  return earlier.valid && asked.scenario == Scenario::offline &&
         identity_of(records::Reach::capacity, asked) == identity_of(records::Reach::capacity, wanted);
}

TestResult run_scenario(const JobContext& context, SystemUnderTest& system, int repeat_index,
                        const std::vector<TestResult>& earlier) {
  return ScenarioRun(context, system, repeat_index).run(earlier);
}

}  // namespace hpinfer::measure

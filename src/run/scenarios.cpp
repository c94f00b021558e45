#include "run/scenarios.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "load/rate_search.hpp"
#include "run/endpoint_preflight.hpp"
#include "run/route_trials.hpp"
#include "serving/http/connections.hpp"
#include "verdict/endpoint_verdict.hpp"
#include "verdict/limit.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::run {
namespace {

using records::Scenario;
using records::TestResult;
using records::TestSettings;

double warm_up_s(const TestSettings& settings) { return std::min(settings.duration_s / 20, 5.0); }

double capacity_run_s(const TestSettings& settings) {
  return std::min(settings.duration_s, std::clamp(settings.duration_s / 10, 2.0, 15.0));
}

double concurrency_step_s(const TestSettings& settings) {
  return std::min(settings.duration_s, std::clamp(settings.duration_s / 10, 0.5, 5.0));
}

/// Of 1, 4, 16 and so on to 1,024 requests in flight to each server.
constexpr int concurrency_steps = 6;

bool tunes_concurrency(const TestSettings& settings) {
  const bool needs_capacity = settings.scenario == Scenario::server && !settings.rate_per_s;
  return settings.protocol && !settings.concurrency &&
         (settings.scenario == Scenario::offline || needs_capacity);
}

bool same_work(const TestSettings& first, const TestSettings& second) {
  const auto work = [](const TestSettings& test) {
    return std::tie(test.model, test.backend, test.transport, test.precision, test.placement, test.clients,
                    test.service_time_ms, test.payload_bytes, test.seed, test.tensor_parallel,
                    test.input_tokens, test.output_tokens, test.protocol, test.endpoint, test.served_model,
                    test.tensors, test.encoding, test.inputs, test.preprocess, test.mode);
  };
  return work(first) == work(second);
}

class ScenarioRun {
 public:
  ScenarioRun(const Facilities& facilities, Bench& bench, const ReadyTest& test, int repeat_index)
      : team_(facilities.team),
        progress_(facilities.progress),
        bench_(bench),
        test_(test),
        settings_(test.settings),
        concurrency_(test.endpoint ? static_cast<int>(test.endpoint->urls.size()) : 0),
        next_run_(100 * repeat_index),
        wrong_runs_(facilities.ranks.size()) {
    for (const records::RankInfo& rank : facilities.ranks) hosts_.push_back(rank.host);
  }

  TestResult run(const std::vector<TestResult>& earlier) {
    const bool offers_rate = settings_.scenario == Scenario::server && settings_.rate_per_s;
    if (settings_.concurrency && !offers_rate) concurrency_ = *settings_.concurrency;
    std::vector<records::RouteTrial> route_trials =
        choose_route(team_, bench_, settings_,
                     [&](const load::Demand& demand) { return measure(demand, "trying routes"); });
    // Where batches are long, tuning has warmed all there is to warm.
    if (!settings_.for_accuracy() && bench_.drains_within(warm_up_s(settings_)))
      offline_rate(warm_up_s(settings_), "warming up");
    if (tunes_concurrency(settings_)) tune_concurrency();
    if (settings_.for_accuracy()) {
      full_run(0, test_.dataset->size());
    } else if (settings_.scenario != Scenario::server || settings_.rate_per_s) {
      full_run(settings_.rate_per_s.value_or(0), settings_.min_requests);
    } else if (settings_.load) {
      stretched_run(*settings_.load * known_offline_rate(earlier));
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
    for (records::RankRow& row : result_.ranks) {
      row.wrong_before = wrong_runs_[row.rank] - (verdict::answered_wrongly(row, result_) ? 1 : 0);
    }
    result_.batch_tuned = !settings_.batch;
    result_.search = std::move(steps_);
    result_.route_trials = std::move(route_trials);
    if (result_.endpoint) describe_endpoint_runs();
    (result_.endpoint ? verdict::name_endpoint_limit : verdict::name_limit)(result_, hosts_);
    return std::move(result_);
  }

 private:
  /// Rank 0 has the figures, so it decides for all.
  template <class Decide>
  auto decided(Decide decide) {
    decltype(decide()) decision{};
    if (team_.leads()) decision = decide();
    broadcast(team_.world(), decision);
    return decision;
  }

  TestResult measure(load::Demand demand, const std::string& label) {
    demand.seed = settings_.seed;
    demand.run = next_run_++;
    if (demand.scenario == Scenario::server) demand.bounds = load::Bounds::of(settings_);
    demand.concurrency =
        demand.scenario == Scenario::offline ? concurrency_ : settings_.concurrency.value_or(0);
    TestResult result = bench_.run(demand, label);
    if (result.endpoint) errors_.push_back(result.endpoint->errors);
    if (wrong_earlier_.empty()) wrong_earlier_ = verdict::wrong_answers(result, hosts_);
    for (const records::RankRow& row : result.ranks) {
      if (verdict::answered_wrongly(row, result)) ++wrong_runs_[row.rank];
    }
    return result;
  }

  double offline_rate(double duration_s, const std::string& label) {
    const TestResult result = measure({.scenario = Scenario::offline, .duration_s = duration_s}, label);
    // Outside servers may have answered nothing. The test then goes on at a low rate, to show how they fail.
    return decided([&] { return result.requests > 0 ? result.samples_per_s : 10.0; });
  }

  /// Goes on while that gains a tenth, and the servers fail no request.
  void tune_concurrency() {
    const int servers = concurrency_;
    const auto most = static_cast<int>(team_.world().min(serving::http::Connections::most()));
    double best_per_s = 0;
    for (int step = 0, tried = servers; step < concurrency_steps && tried / team_.world().size() < most;
         ++step, tried *= 4) {
      const int best = std::exchange(concurrency_, tried);
      const TestResult run =
          measure({.scenario = Scenario::offline, .duration_s = concurrency_step_s(settings_)}, "tuning");
      const double rate = decided([&] { return run.endpoint->errors.empty() ? run.samples_per_s : 0; });
      progress_.say(fmt::format("    concurrency {}: {}", tried,
                                rate > 0 ? fmt::format("{:.1f} samples/s", rate) : "requests failed"));
      if (rate <= 1.03 * best_per_s) concurrency_ = best;
      if (rate <= 1.1 * best_per_s) return;
      best_per_s = rate;
    }
  }

  void describe_endpoint_runs() {
    if (settings_.scenario == Scenario::offline) {
      result_.endpoint->concurrency_tuned = !settings_.concurrency;
      result_.settings.concurrency = concurrency_;
    }
    errors_[kept_run_].clear();
    records::EndpointFigures others;
    for (const auto& errors : errors_)
      others.errors.insert(others.errors.end(), errors.begin(), errors.end());
    if (others.errors.empty()) return;
    result_.notes.push_back(
        fmt::format("Requests failed outside the timed run, in warming up, tuning or the search: {}.",
                    verdict::error_counts(others)));
  }

  double known_offline_rate(const std::vector<TestResult>& earlier) {
    const double rate = decided([&] {
      for (const TestResult& test : earlier | std::views::reverse) {
        const bool batch_fits = !settings_.batch || settings_.batch == test.settings.batch;
        if (test.endpoint && test.settings.concurrency != concurrency_) continue;
        TestSettings asked = test.settings;
        if (!test.route_trials.empty()) asked.transport = records::TransportKind::automatic;
        if (test.valid && asked.scenario == Scenario::offline && batch_fits && same_work(asked, settings_)) {
          return test.samples_per_s;
        }
      }
      return 0.0;
    });
    return rate > 0 ? rate : offline_rate(capacity_run_s(settings_), "capacity");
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

  /// Makes the latest run the result.
  void keep(TestResult run) {
    result_ = std::move(run);
    if (result_.endpoint) kept_run_ = errors_.size() - 1;
  }

  void full_run(double rate_per_s, std::int64_t min_requests) { keep(judged_run(rate_per_s, min_requests)); }

  [[nodiscard]] std::int64_t stretched_requests(double rate_per_s) const {
    return std::max(settings_.min_requests, load::stretched_requests(settings_.duration_s, rate_per_s));
  }

  void stretched_run(double rate_per_s) {
    // A user who names a count has chosen the length.
    full_run(rate_per_s,
             settings_.min_requests > 0 ? settings_.min_requests : stretched_requests(rate_per_s));
  }

  void note_step(const TestResult& run, bool confirming, bool passed) {
    const auto p99 = [](const std::optional<records::LatencySummary>& summary) {
      return summary ? std::optional(summary->p99_ms) : std::nullopt;
    };
    const records::TokenFigures tokens = run.tokens.value_or(records::TokenFigures{});
    const records::SearchStep& step = steps_.emplace_back(
        records::SearchStep{confirming, *run.rate_offered_per_s, run.duration_s, run.requests,
                            p99(run.latency), passed, p99(tokens.ttft), p99(tokens.tpot), run.over_bound});
    progress_.say(fmt::format("    {} {:.1f} requests/s: {}", confirming ? "full run at" : "probe at",
                              step.rate_per_s, passed ? "passed" : "failed"));
  }

  load::RateEvidence probe(double rate_per_s) {
    const TestResult run = measure({.scenario = Scenario::server,
                                    .duration_s = load::probe_duration_s(settings_.duration_s, rate_per_s),
                                    .rate_per_s = rate_per_s,
                                    .probe = true},
                                   "probing");
    if (!team_.leads()) return {};
    const auto scheduled = static_cast<std::int64_t>(rate_per_s * settings_.duration_s);
    const load::RateEvidence evidence =
        verdict::probe_evidence(run, std::max(scheduled, stretched_requests(rate_per_s)));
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
    if (run.valid || !result_.valid || evidence.wrong_answers) keep(std::move(run));
    return evidence;
  }

  load::RateEvidence run_trial(const load::RateTrial& trial) {
    using Kind = load::RateTrial::Kind;
    if (trial.kind == Kind::probe) return probe(trial.rate_per_s);
    return confirm(trial.rate_per_s,
                   trial.kind == Kind::full ? stretched_requests(trial.rate_per_s) : settings_.min_requests);
  }

  /// Rank 0 searches, and tells the others what to run.
  void search() {
    const load::SearchSetup setup{offline_rate(capacity_run_s(settings_), "capacity"), settings_.duration_s,
                                  settings_.min_requests};
    const auto announce = [&](std::optional<load::RateTrial> trial) {
      broadcast(team_.world(), trial);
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

  Team& team_;
  Progress& progress_;
  Bench& bench_;
  const ReadyTest& test_;
  const TestSettings& settings_;
  int concurrency_;  ///< outside servers: of Offline runs
  int next_run_;
  std::vector<int> wrong_runs_;  ///< by rank
  std::vector<std::string> hosts_;
  std::vector<std::string> wrong_earlier_;
  std::vector<std::vector<records::ErrorRow>> errors_;  ///< outside servers: by run
  std::size_t kept_run_ = 0;                            ///< the result's place among them
  std::vector<records::SearchStep> steps_;
  TestResult result_;
};

}  // namespace

TestResult run_scenario(const Facilities& facilities, Bench& bench, const ReadyTest& test, int repeat_index,
                        const std::vector<TestResult>& earlier) {
  return ScenarioRun(facilities, bench, test, repeat_index).run(earlier);
}

TimeRange expected_time(const TestSettings& settings) {
  if (settings.probe) return {settings.duration_s, settings.duration_s};
  if (settings.for_accuracy()) return {};
  if (tunes_concurrency(settings)) {
    TestSettings tuned = settings;
    tuned.concurrency = 1;
    const TimeRange rest = expected_time(tuned);
    const double step_s = concurrency_step_s(settings);
    return {rest.least_s + 2 * step_s, rest.most_s + concurrency_steps * step_s};
  }
  const double start_s = warm_up_s(settings);
  const double duration_s = settings.duration_s;
  if (settings.scenario != Scenario::server) return {start_s + duration_s, start_s + duration_s};
  if (settings.rate_per_s) {
    const double length_s =
        std::max(duration_s, static_cast<double>(settings.min_requests) / *settings.rate_per_s);
    return {start_s + length_s, start_s + length_s};
  }
  const double stretched_s = load::longest_full_run_s(duration_s);
  if (settings.load) return {start_s + duration_s, start_s + capacity_run_s(settings) + stretched_s};
  const double first_s = start_s + capacity_run_s(settings);
  return {first_s + load::probe_duration_s(duration_s, std::numeric_limits<double>::max()) + duration_s,
          first_s + load::most_probes * load::probe_duration_s(duration_s, 0) +
              load::most_full_runs * stretched_s};
}

TimeRange expected_time(std::span<const ReadyTest> tests) {
  TimeRange total;
  for (const ReadyTest& test : tests) {
    const TimeRange each = expected_time(test.settings);
    const int runs = test.settings.repeat - test.finished_runs;
    total = {total.least_s + runs * each.least_s,
             total.most_s + runs * (each.most_s + route_trials_s(test.settings))};
  }
  return total;
}

}  // namespace hpinfer::run

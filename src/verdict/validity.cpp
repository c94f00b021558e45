#include "verdict/validity.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>

#include "load/early_stopping.hpp"
#include "load/scenario.hpp"
#include "verdict/accuracy.hpp"
#include "verdict/doubts.hpp"
#include "verdict/endpoint_verdict.hpp"
#include "verdict/steadiness.hpp"

namespace hpinfer::verdict {
namespace {

constexpr std::size_t most_ranks_named = 4;

using Finding = std::optional<std::string>;

/// One reason for all the ranks that `find` objects to, so that the report's length does not grow.
void add_rank_findings(std::vector<std::string>& reasons, const TestResult& test,
                       std::span<const std::string> hosts,
                       const std::function<Finding(const RankRow&)>& find) {
  std::vector<std::string> named;
  std::size_t count = 0;
  for (const RankRow& row : test.ranks) {
    const Finding finding = find(row);
    if (finding && ++count <= most_ranks_named)
      named.push_back(fmt::format("rank {} on {} {}", row.rank, hosts[row.rank], *finding));
  }
  if (count > named.size()) named.push_back(fmt::format("so did {} more ranks", count - named.size()));
  if (count > 0) reasons.push_back(fmt::to_string(fmt::join(named, "; ")));
}

Finding miscounted(const RankRow& row) {
  if (row.issued == row.requests + row.failed + row.uncounted) return std::nullopt;
  return fmt::format("sent {} requests and got {} answers", row.issued, row.requests + row.uncounted);
}

Finding misaddressed(const RankRow& row) {
  if (row.wrong_ids == 0) return std::nullopt;
  return fmt::format("gave {} answers with the wrong request id", row.wrong_ids);
}

Finding damaged(const RankRow& row) {
  if (row.wrong_checksums == 0) return std::nullopt;
  return fmt::format("gave {} answers whose checksum is not that of the input sent", row.wrong_checksums);
}

Finding misrouted(const RankRow& row) {
  if (row.wrong_receipts == 0) return std::nullopt;
  return fmt::format("got tokens back {} times that their experts had not served as they were sent",
                     row.wrong_receipts);
}

Finding mishandled(const RankRow& row) {
  if (row.wrong_handovers == 0) return std::nullopt;
  return fmt::format(
      "failed {} times to get the rows that were sent to its stage, or to run its layers on them",
      row.wrong_handovers);
}

Finding mispicked(const RankRow& row, const TestResult& test) {
  if (!test.replay || row.pick_error.value_or(0) <= test.replay->pick_error_limit) return std::nullopt;
  return fmt::format(
      "picked experts that the router does not favour, with a pick error of {:.3g} (limit {:g})",
      *row.pick_error, test.replay->pick_error_limit);
}

Finding unchecked(const RankRow& row, const TestResult& test) {
  const bool checked = row.served > 0 && (!test.residual_limit || row.probes > 0);
  // Few users leave some servers without work.
  const bool rested = test.users && row.served == 0;
  if (!row.serves || checked || rested) return std::nullopt;
  return "got too few requests for its answers to be checked";
}

Finding inaccurate(const RankRow& row, const TestResult& test) {
  if (!row.residual || *row.residual <= *test.residual_limit) return std::nullopt;
  const bool split = test.settings.splits_model();
  return fmt::format("{}failed the output check with a residual of {:.3g} (limit {:g})",
                     split ? "and the ranks that share its model " : "", *row.residual, *test.residual_limit);
}

Finding often_late(const RankRow& row) {
  if (static_cast<double>(row.served_late) <= most_late_share * static_cast<double>(row.served))
    return std::nullopt;
  return fmt::format("was late on {} of its {} requests (limit 5%)", row.served_late, row.served);
}

/// Real inputs may be unlike the check samples that are mixed in with them.
void judge_real_samples(TestResult& test) {
  // The other scenarios say how many they need.
  if (test.requests == 0 && test.settings.scenario == Scenario::offline && test.reasons.empty())
    test.reasons.emplace_back("no request was answered");
  const bool mixed = !test.checks_apart && !test.tokens && !test.settings.for_accuracy();
  if (!mixed || test.settings.inputs.empty()) return;
  std::int64_t checks = 0;
  for (const RankRow& row : test.ranks) checks += row.probes;
  if (test.endpoint) {
    for (const records::ServerRow& server : test.endpoint->servers) checks += server.probes;
  }
  if (checks == 0) return;
  if (checks >= test.samples) {
    test.reasons.emplace_back("it ran only check samples, and none of the inputs: run for longer");
  } else {
    test.notes.push_back(
        fmt::format("{:.0f}% of the samples were check samples, and not of the inputs.",
                    100.0 * static_cast<double>(checks) / static_cast<double>(test.samples)));
  }
}

/// Adds the reason, with the duration that would cure it.
void object_to_few_requests(TestResult& test, const std::string& shortfall) {
  if (test.requests == 0) {
    test.reasons.push_back(shortfall + ": run for longer");
    return;
  }
  // A rate that hpinfer picks will differ next time, so it gets the room to have a request late.
  const bool rate_picked = test.settings.scenario == Scenario::server && !test.settings.rate_per_s;
  const double duration_s = load::duration_for_s(
      std::max(*test.requests_required, rate_picked ? load::requests_required(0.99, 1) : 0),
      test.rate_offered_per_s.value_or(static_cast<double>(test.requests) / test.duration_s));
  if (test.settings.replays_trace()) {
    test.reasons.push_back(shortfall + ": replay more of the trace");
    return;
  }
  test.duration_needed_s = duration_s;
  test.reasons.push_back(fmt::format(
      "{0}: at this rate, use a duration of {1:.0f} s or more (--duration {1:.0f})", shortfall, duration_s));
}

/// One of a Server test's bounds, each of which must hold by itself.
struct BoundedFigure {
  const char* name;
  double bound_ms;
  std::int64_t late;
  std::optional<LatencySummary> summary;
  std::span<const records::HistogramBin> bins;
  std::int64_t untimed = 0;  ///< requests that were judged by the most that the figure can have been
};

std::vector<BoundedFigure> bounded_figures(const TestResult& test) {
  const TestSettings& settings = test.settings;
  if (!test.tokens)
    return {{"latency", *settings.latency_bound_ms, *test.over_bound, test.latency, test.histogram}};
  const records::TokenFigures& tokens = *test.tokens;
  std::vector<BoundedFigure> figures;
  if (settings.ttft_bound_ms)
    figures.push_back(
        {"TTFT", *settings.ttft_bound_ms, *tokens.ttft_over_bound, tokens.ttft, test.ttft_histogram});
  if (settings.tpot_bound_ms)
    figures.push_back({"TPOT", *settings.tpot_bound_ms, *tokens.tpot_over_bound, tokens.tpot,
                       test.tpot_histogram, untimed_streams(test)});
  if (settings.latency_bound_ms) {
    figures.push_back(
        {"latency", *settings.latency_bound_ms, *tokens.latency_over_bound, test.latency, test.histogram});
  }
  return figures;
}

std::int64_t most_late(const TestResult& test) {
  return std::ranges::max(bounded_figures(test), {}, &BoundedFigure::late).late;
}

void judge_server(TestResult& test, std::span<const std::string> hosts) {
  test.requests_required = load::requests_required(0.99, most_late(test));
  const std::size_t earlier_reasons = test.reasons.size();
  for (const BoundedFigure& figure : bounded_figures(test)) {
    // By the exact count, since the histogram's p99 is rounded up.
    if (figure.late == 0 || figure.late * 100 < test.requests) continue;
    if (!figure.summary || figure.untimed >= figure.late) {
      test.reasons.push_back(
          fmt::format("{} of {} requests cannot be shown to have met the {} bound of {:g} ms, "
                      "since their tokens could not be timed",
                      figure.late, test.requests, figure.name, figure.bound_ms));
      continue;
    }
    test.reasons.push_back(fmt::format("p99 {} is {:.4g} ms, over the bound of {:g} ms", figure.name,
                                       figure.summary->p99_ms, figure.bound_ms));
  }
  if (test.reasons.size() == earlier_reasons && test.requests < *test.requests_required) {
    object_to_few_requests(
        test, fmt::format("early stopping needs {} requests with {} over the bound, and there were {}",
                          *test.requests_required, most_late(test), test.requests));
  }
  add_rank_findings(test.reasons, test, hosts, often_late);
  if (test.overloaded) {
    test.reasons.emplace_back("a backlog built up, until the clients gave up the rest of their schedule");
  } else if (test.latency_growth >= backlog_growth) {
    test.reasons.push_back(
        fmt::format("a backlog built up: {} rose by {:.1f}% of the time elapsed (limit 1%)",
                    test.tokens ? "TTFT" : "latency", 100 * *test.latency_growth));
  }
}

/// The latency that `late_share` of the requests exceeded.
double tail_ms(std::span<const records::HistogramBin> bins, double late_share) {
  double count = 0;
  for (const records::HistogramBin& bin : bins) count += static_cast<double>(bin.count);
  double above = 0;
  for (const records::HistogramBin& bin : bins | std::views::reverse) {
    above += static_cast<double>(bin.count);
    if (above > late_share * count) return bin.upper_ms;
  }
  return 0;
}

double allowed_late_share(std::int64_t requests) {
  return static_cast<double>(load::late_allowed(0.99, requests).value_or(0)) /
         static_cast<double>(std::max<std::int64_t>(requests, 1));
}

/// Over a short time, chance alone moves latency by more than a full run may.
double growth_by_chance(const TestResult& trial) {
  const double share = 0.25e-3 * load::Bounds::of(trial.settings).first_answer_ms() / trial.duration_s;
  return std::clamp(share, backlog_growth, 0.05);
}

load::RateEvidence evidence_of(const TestResult& run, bool passed, double late_share, double most_growth) {
  load::RateEvidence evidence{
      .rate_per_s = *run.rate_offered_per_s,
      .passed = passed,
      .requests = run.requests,
      .backlog_growth = run.latency_growth >= most_growth ? *run.latency_growth : 0,
      .all_late = (run.requests > 0 || run.endpoint) && run.over_bound == run.requests};
  for (const BoundedFigure& figure : bounded_figures(run)) {
    const double latency_ms = tail_ms(figure.bins, late_share);
    if (latency_ms <= 0) continue;
    const double headroom = figure.bound_ms / latency_ms;
    evidence.headroom = std::min(headroom, evidence.headroom.value_or(headroom));
  }
  return evidence;
}

void judge_stream(TestResult& test) {
  // The estimate drops all but one of the late requests allowed, so one must be allowed.
  test.requests_required = load::requests_required(load::judged_percentile(test.settings.scenario), 1);
  if (test.requests < *test.requests_required) {
    object_to_few_requests(test, fmt::format("early stopping needs {} requests, and there were {}",
                                             *test.requests_required, test.requests));
  }
}

}  // namespace

bool answered_wrongly(const RankRow& row, const TestResult& test) {
  return misaddressed(row) || damaged(row) || misrouted(row) || mishandled(row) || mispicked(row, test) ||
         inaccurate(row, test);
}

std::vector<std::string> wrong_answers(const TestResult& test, std::span<const std::string> hosts) {
  std::vector<std::string> reasons = test.endpoint ? wrong_server_answers(test) : std::vector<std::string>();
  for (const auto find : {miscounted, misaddressed, damaged, misrouted, mishandled})
    add_rank_findings(reasons, test, hosts, find);
  for (const auto find : {inaccurate, mispicked})
    add_rank_findings(reasons, test, hosts, [&](const RankRow& row) { return find(row, test); });
  return reasons;
}

void judge(TestResult& test, std::span<const std::string> hosts) {
  test.reasons = wrong_answers(test, hosts);
  test.duration_needed_s.reset();
  add_rank_findings(test.reasons, test, hosts, [&](const RankRow& row) { return unchecked(row, test); });
  if (test.endpoint) std::ranges::copy(server_troubles(test), std::back_inserter(test.reasons));
  if (test.accuracy && !is_complete(*test.accuracy)) {
    test.reasons.push_back(fmt::format("there are {} predictions for {} samples",
                                       test.accuracy->predictions.size(), test.accuracy->samples));
  }
  judge_real_samples(test);
  if (test.settings.scenario == Scenario::server) judge_server(test, hosts);
  if (load::is_stream(test.settings.scenario)) judge_stream(test);
  if (test.users) judge_steadiness(test);
  test.valid = test.reasons.empty();
}

bool trial_passes(const TestResult& trial, std::int64_t full_requests) {
  const auto lagging = [](const RankRow& row) { return often_late(row).has_value(); };
  if (trial.overloaded || std::ranges::any_of(trial.ranks, lagging)) return false;
  if (trial.endpoint && !server_troubles(trial).empty()) return false;
  const auto allowed = static_cast<double>(load::late_allowed(0.99, full_requests).value_or(0));
  const bool on_time = static_cast<double>(most_late(trial)) * static_cast<double>(full_requests) <=
                       allowed * static_cast<double>(trial.requests);
  return on_time && trial.latency_growth.value_or(0) < growth_by_chance(trial);
}

load::RateEvidence trial_evidence(const TestResult& trial, std::int64_t full_requests) {
  return evidence_of(trial, trial_passes(trial, full_requests), allowed_late_share(full_requests),
                     growth_by_chance(trial));
}

load::RateEvidence full_run_evidence(const TestResult& run) {
  return evidence_of(run, run.valid, allowed_late_share(run.requests), backlog_growth);
}

bool is_limited_by_its_load(const TestResult& test) {
  if (test.settings.scenario != Scenario::server || !test.search.empty()) return false;
  const bool failed = test.endpoint && test.endpoint->failed > 0;
  return test.valid ||
         (test.over_bound == 0 && !failed && !test.overloaded && test.latency_growth < backlog_growth);
}

}  // namespace hpinfer::verdict

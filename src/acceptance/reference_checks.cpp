#include "acceptance/reference_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace hpinfer::acceptance {
namespace {

using records::Check;

// Shorter runs, or fewer batches, show noise rather than drift.
constexpr double least_drift_run_s = 20;
constexpr std::int64_t fewest_drift_batches = 300;

void pass(Findings& findings, Check check, const Sample& sample) {
  findings.pass(check, sample.rank);
  if (sample.peer) findings.pass(check, *sample.peer);
}

void check_floor(std::span<const ComparedFigure> figures, const std::vector<std::string_view>& names,
                 std::optional<double> limit, Findings& findings) {
  if (!limit) return;
  // Of a sweep, or of two precisions, the best counts.
  std::map<int, std::pair<const ComparedFigure*, const Sample*>> best;
  for (const ComparedFigure& figure : figures) {
    if (std::ranges::count(names, figure.name) == 0) continue;
    for (const Sample& sample : figure.samples) {
      auto& kept = best.try_emplace(sample.rank, &figure, &sample).first->second;
      if (figure.shortfall(sample.value, *limit) < figure.shortfall(kept.second->value, *limit))
        kept = {&figure, &sample};
    }
  }
  if (best.empty())
    findings.not_checked(Check::floors, -1, fmt::format("{} was not measured", names.front()));
  for (const auto& [rank, kept] : best) {
    const auto [figure, sample] = kept;
    if (figure->shortfall(sample->value, *limit) <= 0) {
      pass(findings, Check::floors, *sample);
    } else {
      findings.fail(Check::floors, rank, figure->finding(*sample, *limit, "the site's limit of"));
    }
  }
}

std::string identity_of(const std::vector<RankInfo>& ranks, const Sample& sample) {
  if (sample.rank < 0) return sample.kind;
  const RankInfo& rank = ranks.at(sample.rank);
  return fmt::format("{} {} {} {}", sample.kind, rank.host, rank.local_rank, rank.device_uuid);
}

void compare_with_baseline(const JobResult& job, const ComparedFigure& figure, const ComparedFigure& earlier,
                           const Baseline& baseline, double gap, Findings& findings) {
  std::map<std::string, double> own;
  std::map<std::string, std::vector<double>> kinds;
  for (const Sample& sample : earlier.samples) {
    own[identity_of(baseline.ranks, sample)] = sample.value;
    kinds[sample.kind].push_back(sample.value);
  }
  std::map<std::string, double> medians;
  for (auto& [kind, values] : kinds) medians[kind] = high_median(std::move(values));
  for (const Sample& sample : figure.samples) {
    if (!medians.contains(sample.kind)) continue;
    const auto same = own.find(identity_of(job.ranks, sample));
    const double expected = same != own.end() ? same->second : medians[sample.kind];
    if (figure.shortfall(sample.value, expected) <= gap) {
      pass(findings, Check::baseline, sample);
    } else {
      const auto* source = same != own.end() ? "its baseline of" : "the baseline's median of";
      findings.fail(Check::baseline, sample.rank, figure.finding(sample, expected, source));
    }
  }
}

void judge_drift(int rank, const std::string& figure, double change, double limit, Findings& findings) {
  if (change >= -limit) {
    findings.pass(Check::drift, rank);
    return;
  }
  findings.fail(
      Check::drift, rank,
      {.figure = figure + " drift",
       .measured = 100 * change,
       .expected = -100 * limit,
       .unit = "%",
       .reason = fmt::format("{} fell by {:.0f}% from the first third of its run to the last (limit {:g}%)",
                             figure, -100 * change, 100 * limit),
       .cause = "it heats up under load: look at its cooling"});
}

void check_series(const TestResult& run, double limit, Findings& findings) {
  const double third_s = run.settings.duration_s / 3;
  struct Served {
    double until_s = 0;
    double early = 0;
    double late = 0;
  };
  std::map<int, Served> ranks;
  for (const records::SeriesPoint& point : run.series) {
    Served& served = ranks[point.rank];
    const auto within = [&](double from_s, double to_s) {
      return point.samples_per_s *
             std::max(0.0, std::min(to_s, point.time_s) - std::max(from_s, served.until_s));
    };
    served.early += within(0, third_s);
    served.late += within(2 * third_s, 3 * third_s);
    served.until_s = point.time_s;
  }
  for (const auto& [rank, served] : ranks) {
    if (run.ranks.at(rank).batches < fewest_drift_batches || served.early <= 0) continue;
    judge_drift(rank, run.settings.model, served.late / served.early - 1, limit, findings);
  }
}

}  // namespace

void check_floors(std::span<const ComparedFigure> figures, const AcceptSettings& accept, Findings& findings) {
  using enum ProbeFigure;
  findings.explain(Check::floors, "[accept] sets none for this node's figures");
  check_floor(figures, {name_of(gemm_fp16), name_of(gemm_bf16)}, accept.min_gemm_tflop_per_s, findings);
  check_floor(figures, {name_of(gemm_fp64)}, accept.min_fp64_tflop_per_s, findings);
  check_floor(figures, {name_of(memory_read)}, accept.min_memory_bytes_per_s, findings);
  check_floor(figures, {name_of(host_to_device)}, accept.min_host_device_bytes_per_s, findings);
  check_floor(figures, {name_of(device_to_host)}, accept.min_host_device_bytes_per_s, findings);
  check_floor(figures, {name_of(link_between_nodes)}, accept.min_link_bytes_per_s, findings);
  check_floor(figures, {format_as(link_between_nodes) + " latency"}, accept.max_link_latency_ms, findings);
  check_floor(figures, {name_of(all_reduce)}, accept.min_all_reduce_bytes_per_s, findings);
  check_floor(figures, {"Rserve"}, accept.min_rserve_tflop_per_s, findings);
  for (const records::ModelFloor& floor : accept.model_floors)
    check_floor(figures, {floor.model}, floor.samples_per_s, findings);
}

Baseline::Baseline(const JobResult& earlier) : figures(figures_of(earlier)), ranks(earlier.ranks) {}

void check_baseline(const JobResult& job, std::span<const ComparedFigure> figures, const Baseline& baseline,
                    double gap, Findings& findings) {
  findings.explain(Check::baseline,
                   "the baseline has no figure for the same work on the same kind of hardware");
  for (const ComparedFigure& figure : figures) {
    const auto earlier = std::ranges::find(baseline.figures, figure.work, &ComparedFigure::work);
    if (earlier != baseline.figures.end() && !figure.only_warns)
      compare_with_baseline(job, figure, *earlier, baseline, gap, findings);
  }
}

void check_drift(const JobResult& job, double limit, Findings& findings) {
  findings.explain(Check::drift,
                   "it takes 20 s of the burn probe, or of an Offline test with placement local");
  for (const ProbeResult& probe : job.probes) {
    if (probe.settings.duration_s < least_drift_run_s) continue;
    for (const ProbeRow& row : probe.rows) {
      if (row.drift) judge_drift(row.rank, format_as(row.figure), *row.drift, limit, findings);
    }
  }
  for (const TestResult& run : job.tests) {
    // A language model's requests end in waves.
    if (run.settings.rates_devices() && !run.tokens && run.settings.duration_s >= least_drift_run_s)
      check_series(run, limit, findings);
  }
}

}  // namespace hpinfer::acceptance

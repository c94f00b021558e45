#include "acceptance/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "acceptance/link_figures.hpp"
#include "records/key_effects.hpp"
#include "records/text.hpp"

namespace hpinfer::acceptance {
namespace {

using Rows = std::vector<const ProbeRow*>;
using Runs = std::vector<const TestResult*>;

std::string with_unit(double value, const std::string& unit) {
  if (unit == "B/s") return records::format_bytes(value) + "/s";
  return value >= 1000 ? fmt::format("{:.0f} {}", value, unit) : fmt::format("{:.3g} {}", value, unit);
}

constexpr const char* slow_device = "low clocks from heat or a power limit, or another process on the device";

std::string cause_of(ProbeFigure figure) {
  if (figure == ProbeFigure::link_within_node) return "an NVLink or a PCIe path that is down or degraded";
  if (figure == ProbeFigure::node_injection) return "an adapter that is missing or unused, or congestion";
  if (figure == ProbeFigure::bisection) return "an oversubscribed or congested switch";
  switch (facts_of(figure).probe) {
    case Probe::memory:
      return "a low memory clock, or failing memory";
    case Probe::host_device:
      return "a narrow or slow PCIe link, or memory far from the GPU";
    case Probe::links:
      return "its adapter, cable or switch port, or the path from GPU to adapter";
    case Probe::collectives:
      return "the slowest link, or the fabric's routing";
    default:
      return slow_device;
  }
}

ComparedFigure device_figure(const JobResult& job, const ProbeResult& probe, const Rows& rows) {
  const ProbeFigure measured = rows.front()->figure;
  const std::string name = format_as(measured);
  ComparedFigure figure{.name = name,
                        .work = name,
                        .unit = rows.front()->tflop_per_s ? "TFLOP/s" : "B/s",
                        .cause = cause_of(measured),
                        .only_warns = facts_of(measured).contended};
  figure.samples.reserve(rows.size());
  for (const ProbeRow* row : rows) {
    const RankInfo& rank = job.ranks.at(row->rank);
    const auto slot = figure.only_warns ? std::optional(rank.local_rank) : std::nullopt;
    if (const auto value = row->tflop_per_s ? row->tflop_per_s : row->bytes_per_s)
      figure.samples.push_back(
          {row->rank, std::nullopt, *value, kind_of(rank, probe.settings.backend), slot});
  }
  return figure;
}

std::string size_of(const JobResult& job) {
  return fmt::format("{} ranks on {} nodes", job.rank_count, job.node_count);
}

ComparedFigure system_figure(const JobResult& job, const ProbeResult& probe, const Rows& rows) {
  const ProbeRow& largest = **std::ranges::max_element(rows, {}, &ProbeRow::size_bytes);
  const bool is_collective = largest.bus_bytes_per_s.has_value();
  return {.owner = Owner::system,
          .name = format_as(largest.figure),
          .work = fmt::format("{} {} {}", largest.figure, is_collective ? largest.size_bytes : 0,
                              probe.transport_route),
          .unit = "B/s",
          .cause = cause_of(largest.figure),
          .only_warns = !is_collective,  // one collision of two flows halves it
          .samples = {{.value = largest.bus_bytes_per_s.value_or(largest.bytes_per_s.value_or(0)),
                       .kind = size_of(job)}}};
}

void add_probe_figures(std::vector<ComparedFigure>& figures, const JobResult& job, const ProbeResult& probe) {
  std::map<ProbeFigure, Rows> by_figure;
  for (const ProbeRow& row : probe.rows) by_figure[row.figure].push_back(&row);
  for (const auto& [figure, rows] : by_figure) {
    if (rows.front()->rank < 0) {
      figures.push_back(system_figure(job, probe, rows));
    } else if (facts_of(figure).probe == Probe::links) {
      add_link_figures(figures, job, probe, rows, cause_of(figure));
    } else {
      figures.push_back(device_figure(job, probe, rows));
    }
  }
}

/// In samples of the mean size, since ranks draw texts of different lengths.
double rate_of(const RankRow& row, const TestResult& run) {
  if (row.duration_s <= 0) return 0;
  const double samples =
      run.per_sample_flops ? row.served_flops / *run.per_sample_flops : static_cast<double>(row.served);
  return samples / row.duration_s;
}

std::optional<ComparedFigure> test_figure(const JobResult& job, const Runs& runs) {
  const TestResult& first = *runs.front();
  if (first.endpoint || first.accuracy) return std::nullopt;
  const auto count = static_cast<double>(runs.size());
  TestSettings asked = first.settings;
  if (first.batch_tuned) asked.batch.reset();
  ComparedFigure figure{.name = asked.model, .work = baseline_identity(asked), .unit = "samples/s"};
  // A split model's rate depends on its links too.
  if (first.settings.rates_devices() && !first.settings.splits_model()) {
    figure.cause = std::string(slow_device) + "; or too little CPU to feed it";
    for (const RankRow& row : first.ranks) {
      Sample sample{.rank = row.rank, .kind = kind_of(job.ranks.at(row.rank), first.settings.backend)};
      for (const TestResult* run : runs) sample.value += rate_of(run->ranks.at(row.rank), *run) / count;
      figure.samples.push_back(std::move(sample));
    }
  } else {
    const bool shows_capacity = first.settings.scenario == Scenario::offline || !first.search.empty();
    if (!shows_capacity || !std::ranges::all_of(runs, &TestResult::valid)) return std::nullopt;
    figure.owner = Owner::system;
    figure.name += fmt::format(" in {}", name_of(first.settings.scenario));
    figure.cause = first.limit_sentence;
    Sample sample{.kind = fmt::format("{}, {}", size_of(job), name_of(first.settings.backend))};
    for (const TestResult* run : runs) sample.value += run->samples_per_s / count;
    figure.samples.push_back(std::move(sample));
  }
  figure.test_index = first.test_index;
  return figure;
}

void add_test_figures(std::vector<ComparedFigure>& figures, const JobResult& job,
                      std::span<const TestResult> retests) {
  std::map<int, Runs> tests;
  for (const TestResult& run : job.tests) tests[run.test_index].push_back(&run);
  for (const auto& [index, runs] : tests) {
    auto figure = test_figure(job, runs);
    if (!figure) continue;
    const auto retest = std::ranges::find(retests, index, &TestResult::test_index);
    if (const auto again = retest != retests.end() ? test_figure(job, {&*retest}) : std::nullopt) {
      for (std::size_t place = 0; place < figure->samples.size(); ++place)
        figure->samples[place].value = std::max(figure->samples[place].value, again->samples.at(place).value);
    }
    figures.push_back(*std::move(figure));
  }
}

void keep_better(ProbeResult& probe, const ProbeResult& retest) {
  const auto key = [](const ProbeRow& row) {
    // Only a collective has a row for each size.
    return std::tuple(row.figure, row.rank, row.peer, row.bus_bytes_per_s ? row.size_bytes : 0);
  };
  std::map<decltype(key({})), std::size_t> places;
  for (std::size_t place = 0; place < probe.rows.size(); ++place)
    places.emplace(key(probe.rows[place]), place);
  for (const ProbeRow& again : retest.rows) {
    const auto place = places.find(key(again));
    if (place == places.end()) {
      if (again.peer) probe.rows.push_back(again);
      continue;
    }
    ProbeRow& row = probe.rows[place->second];
    for (const auto rate : {&ProbeRow::tflop_per_s, &ProbeRow::bytes_per_s, &ProbeRow::bus_bytes_per_s})
      row.*rate = std::max(row.*rate, again.*rate);
    row.latency_ms = std::min(row.latency_ms, again.latency_ms);
  }
}

Speeds speeds_of(const JobResult& job, std::span<const TestResult> retests,
                 std::span<const ProbeResult> retested_probes) {
  Speeds speeds{.probes = job.probes};
  std::vector<ComparedFigure>& figures = speeds.figures;
  add_test_figures(figures, job, retests);
  for (ProbeResult& probe : speeds.probes) {
    for (const ProbeResult& retest : retested_probes) {
      if (retest.test_index == probe.test_index) keep_better(probe, retest);
    }
    const std::size_t first = figures.size();
    add_probe_figures(figures, job, probe);
    for (ComparedFigure& figure : std::span(figures).subspan(first)) figure.test_index = probe.test_index;
  }
  if (job.score && job.score->rserve_tflop_per_s) {
    figures.push_back({.owner = Owner::system,
                       .name = "Rserve",
                       .work = fmt::format("Rserve {} {} {}", name_of(job.score->class_),
                                           job.score->precision_bits, job.official),
                       .unit = "TFLOP/s",
                       .cause = "see what limited each Server test",
                       .samples = {{.value = *job.score->rserve_tflop_per_s, .kind = size_of(job)}}});
  }
  std::erase_if(figures, [](const ComparedFigure& figure) { return figure.samples.empty(); });
  return speeds;
}

}  // namespace

double ComparedFigure::shortfall(double value, double expected) const {
  return (unit == "ms" ? value - expected : expected - value) / expected;
}

Finding ComparedFigure::finding(const Sample& sample, double expected, std::string_view source) const {
  return {.part = std::string(records::name_of(owner)),
          .peer_rank = sample.peer,
          .figure = name,
          .measured = sample.value,
          .expected = expected,
          .unit = unit,
          .reason = fmt::format("{} is {}, {:.0f}% {} {} {}", name, with_unit(sample.value, unit),
                                100 * shortfall(sample.value, expected), unit == "ms" ? "above" : "below",
                                source, with_unit(expected, unit)),
          .cause = cause,
          .test_index = test_index,
          .partners = sample.partners};
}

TermReading ComparedFigure::reading(const Sample& sample, double measured, bool met) const {
  return {sample.rank, sample.peer, records::name_of(owner), measured,
          met ? records::Outcome::pass : records::Outcome::fail};
}

std::string kind_of(const RankInfo& rank, BackendKind backend) {
  if (is_gpu(backend)) return rank.device;
  return fmt::format("{}, {} threads, {}", rank.cpu_model, rank.threads, name_of(backend));
}

std::vector<int> ranks_by_node(const JobResult& job) {
  std::vector<int> counts(job.node_count);
  for (const RankInfo& rank : job.ranks) ++counts.at(rank.node);
  return counts;
}

Speeds first_speeds(const JobResult& job) { return speeds_of(job, {}, {}); }
Speeds best_speeds(const JobResult& job) { return speeds_of(job, job.retests, job.retested_probes); }

void pass(Findings& findings, records::Check check, const Sample& sample) {
  findings.pass(check, sample.rank);
  if (sample.peer) findings.pass(check, *sample.peer);
}

double high_median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace hpinfer::acceptance

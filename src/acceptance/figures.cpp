#include "acceptance/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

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
  for (const ProbeRow* row : rows) {
    const RankInfo& rank = job.ranks.at(row->rank);
    std::string kind = kind_of(rank, probe.settings.backend);
    if (figure.only_warns) kind += fmt::format(" in slot {}", rank.local_rank);
    if (const auto value = row->tflop_per_s ? row->tflop_per_s : row->bytes_per_s)
      figure.samples.push_back({row->rank, std::nullopt, *value, kind});
  }
  return figure;
}

/// A rank's best link in each direction.
struct LinkEnd {
  std::array<double, 2> bytes_per_s{};
  double latency_ms = std::numeric_limits<double>::infinity();
  std::optional<int> partner;
  bool several_partners = false;

  void add(const ProbeRow& row, int direction, int other) {
    bytes_per_s.at(direction) = std::max(bytes_per_s.at(direction), row.bytes_per_s.value_or(0));
    latency_ms = std::min(latency_ms, row.latency_ms.value_or(latency_ms));
    several_partners |= partner.value_or(other) != other;
    partner = other;
  }
};

void add_link_figures(std::vector<ComparedFigure>& figures, const JobResult& job, const ProbeResult& probe,
                      const Rows& rows) {
  const ProbeFigure measured = rows.front()->figure;
  const std::string name = format_as(measured);
  // Between CPU ranks of one node there is shared memory, and no link to send back.
  if (measured == ProbeFigure::link_within_node && !is_gpu(probe.settings.backend)) return;
  std::map<int, LinkEnd> ends;
  for (const ProbeRow* row : rows) {
    ends[row->rank].add(*row, 0, *row->peer);
    ends[*row->peer].add(*row, 1, row->rank);
  }
  ComparedFigure rate{Owner::link, name, name + probe.transport_route, "B/s", cause_of(measured)};
  ComparedFigure latency{Owner::link, name + " latency", "latency " + rate.work, "ms", rate.cause, true};
  for (const auto& [rank, end] : ends) {
    const bool lone_pair = !end.several_partners && !ends.at(*end.partner).several_partners;
    if (lone_pair && rank > *end.partner) continue;
    const std::optional<int> peer = lone_pair ? end.partner : std::nullopt;
    const std::string kind = kind_of(job.ranks.at(rank), probe.settings.backend);
    rate.samples.push_back({rank, peer, std::ranges::min(end.bytes_per_s), kind});
    if (std::isfinite(end.latency_ms)) latency.samples.push_back({rank, peer, end.latency_ms, kind});
  }
  figures.push_back(std::move(rate));
  figures.push_back(std::move(latency));
}

std::string size_of(const JobResult& job) {
  return fmt::format("{} ranks on {} nodes", job.rank_count, job.node_count);
}

ComparedFigure collective_figure(const JobResult& job, const ProbeResult& probe, const Rows& rows) {
  const ProbeRow& largest = **std::ranges::max_element(rows, {}, &ProbeRow::size_bytes);
  return {.owner = Owner::system,
          .name = format_as(largest.figure),
          .work = fmt::format("{} {} {}", largest.figure, largest.size_bytes, probe.transport_route),
          .unit = "B/s",
          .cause = cause_of(largest.figure),
          .samples = {{.value = largest.bus_bytes_per_s.value_or(0), .kind = size_of(job)}}};
}

void add_probe_figures(std::vector<ComparedFigure>& figures, const JobResult& job, const ProbeResult& probe) {
  std::map<ProbeFigure, Rows> by_figure;
  for (const ProbeRow& row : probe.rows) by_figure[row.figure].push_back(&row);
  for (const auto& [figure, rows] : by_figure) {
    if (facts_of(figure).probe == Probe::links) {
      add_link_figures(figures, job, probe, rows);
    } else if (facts_of(figure).probe == Probe::collectives) {
      figures.push_back(collective_figure(job, probe, rows));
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

void add_test_figure(std::vector<ComparedFigure>& figures, const JobResult& job, const Runs& runs) {
  const TestResult& first = *runs.front();
  if (first.endpoint || first.accuracy) return;
  const auto count = static_cast<double>(runs.size());
  TestSettings asked = first.settings;
  if (first.batch_tuned) asked.batch.reset();
  ComparedFigure figure{.name = asked.model, .work = baseline_identity(asked), .unit = "samples/s"};
  // A split model's rate depends on its links too.
  if (first.settings.rates_devices() && first.settings.tensor_parallel.value_or(1) == 1) {
    figure.cause = std::string(slow_device) + "; or too little CPU to feed it";
    for (const RankRow& row : first.ranks) {
      Sample sample{.rank = row.rank, .kind = kind_of(job.ranks.at(row.rank), first.settings.backend)};
      for (const TestResult* run : runs) sample.value += rate_of(run->ranks.at(row.rank), *run) / count;
      figure.samples.push_back(std::move(sample));
    }
  } else {
    const bool shows_capacity = first.settings.scenario == Scenario::offline || !first.search.empty();
    if (!shows_capacity || !std::ranges::all_of(runs, &TestResult::valid)) return;
    figure.owner = Owner::system;
    figure.name += fmt::format(" in {}", name_of(first.settings.scenario));
    figure.cause = first.limit_sentence;
    Sample sample{.kind = fmt::format("{}, {}", size_of(job), name_of(first.settings.backend))};
    for (const TestResult* run : runs) sample.value += run->samples_per_s / count;
    figure.samples.push_back(std::move(sample));
  }
  figures.push_back(std::move(figure));
}

}  // namespace

double ComparedFigure::shortfall(double value, double expected) const {
  return (unit == "ms" ? value - expected : expected - value) / expected;
}

Finding ComparedFigure::finding(const Sample& sample, double expected, std::string_view source) const {
  constexpr std::array parts{"device", "link", "system"};
  return {.part = parts.at(static_cast<std::size_t>(owner)),
          .peer_rank = sample.peer,
          .figure = name,
          .measured = sample.value,
          .expected = expected,
          .unit = unit,
          .reason = fmt::format("{} is {}, {:.0f}% {} {} {}", name, with_unit(sample.value, unit),
                                100 * shortfall(sample.value, expected), unit == "ms" ? "above" : "below",
                                source, with_unit(expected, unit)),
          .cause = cause};
}

std::string kind_of(const RankInfo& rank, BackendKind backend) {
  if (is_gpu(backend)) return rank.device;
  return fmt::format("{}, {} threads, {}", rank.cpu_model, rank.threads, name_of(backend));
}

std::vector<ComparedFigure> figures_of(const JobResult& job) {
  std::vector<ComparedFigure> figures;
  std::map<int, Runs> tests;
  for (const TestResult& run : job.tests) tests[run.test_index].push_back(&run);
  for (const auto& [index, runs] : tests) add_test_figure(figures, job, runs);
  for (const ProbeResult& probe : job.probes) add_probe_figures(figures, job, probe);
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
  return figures;
}

double high_median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace hpinfer::acceptance

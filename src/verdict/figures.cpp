#include "verdict/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "records/text.hpp"

namespace hpinfer::verdict {
namespace {

using records::JobResult;
using records::ProbeResult;
using records::ProbeRow;
using records::TestResult;
using Rows = std::vector<const ProbeRow*>;
using Runs = std::vector<const TestResult*>;

std::string with_unit(double value, const std::string& unit) {
  if (unit == "B/s") return records::format_bytes(value) + "/s";
  return value >= 1000 ? fmt::format("{:.0f} {}", value, unit) : fmt::format("{:.3g} {}", value, unit);
}

std::string_view cause_of(std::string_view figure) {
  if (figure.starts_with("memory")) return "a low memory clock, or failing memory";
  if (figure.find("host") != std::string_view::npos)
    return "a narrow or slow PCIe link, or memory far from the GPU";
  if (figure == "link-within-node") return "an NVLink or a PCIe path that is down or degraded";
  if (figure.starts_with("link")) return "its adapter, cable or switch port, or the path from GPU to adapter";
  return "low clocks from heat or a power limit, or another process on the device";
}

Figure device_figure(const JobResult& job, const ProbeResult& probe, const Rows& rows) {
  const std::string& name = rows.front()->figure;
  Figure figure{.name = name,
                .work = name,
                .unit = rows.front()->tflop_per_s ? "TFLOP/s" : "B/s",
                .cause = std::string(cause_of(name)),
                // GPUs behind one switch share it unevenly.
                .only_warns = name.ends_with("all-at-once")};
  for (const ProbeRow* row : rows) {
    const records::RankInfo& rank = job.ranks.at(row->rank);
    std::string kind = kind_of(rank, probe.settings.backend);
    if (figure.only_warns) kind += fmt::format(" in slot {}", rank.local_rank);
    if (const auto value = row->tflop_per_s ? row->tflop_per_s : row->bytes_per_s) {
      figure.samples.push_back({row->rank, std::nullopt, *value, kind});
    }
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

void add_link_figures(std::vector<Figure>& figures, const JobResult& job, const ProbeResult& probe,
                      const Rows& rows) {
  const std::string& name = rows.front()->figure;
  // Between CPU ranks of one node there is shared memory, and no link to send back.
  if (name == "link-within-node" && probe.settings.backend != records::BackendKind::cuda) return;
  std::map<int, LinkEnd> ends;
  for (const ProbeRow* row : rows) {
    ends[row->rank].add(*row, 0, *row->peer);
    ends[*row->peer].add(*row, 1, row->rank);
  }
  Figure rate{Owner::link, name, name + probe.transport_route, "B/s", std::string(cause_of(name))};
  Figure latency{Owner::link, name + " latency", "latency " + rate.work, "ms", rate.cause, true};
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

Figure collective_figure(const JobResult& job, const ProbeResult& probe, const Rows& rows) {
  const ProbeRow& largest = **std::ranges::max_element(rows, {}, &ProbeRow::size_bytes);
  return {.owner = Owner::system,
          .name = largest.figure,
          .work = fmt::format("{} {} {}", largest.figure, largest.size_bytes, probe.transport_route),
          .unit = "B/s",
          .cause = "the slowest link, or the fabric's routing",
          .samples = {{.value = largest.bus_bytes_per_s.value_or(0), .kind = size_of(job)}}};
}

void add_probe_figures(std::vector<Figure>& figures, const JobResult& job, const ProbeResult& probe) {
  std::map<std::string, Rows> by_figure;
  for (const ProbeRow& row : probe.rows) by_figure[row.figure].push_back(&row);
  for (const auto& [name, rows] : by_figure) {
    if (rows.front()->peer) {
      add_link_figures(figures, job, probe, rows);
    } else {
      figures.push_back((rows.front()->rank < 0 ? collective_figure : device_figure)(job, probe, rows));
    }
  }
}

std::string work_of(const TestResult& run) {
  const records::TestSettings& test = run.settings;
  const auto or_zero = [](const auto& setting) { return static_cast<double>(setting.value_or(0)); };
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", test.model, name_of(test.scenario),
                     name_of(test.precision), name_of(test.placement), test.clients,
                     run.batch_tuned ? 0 : or_zero(test.batch), test.service_time_ms, test.payload_bytes,
                     or_zero(test.tensor_parallel), or_zero(test.input_tokens), or_zero(test.output_tokens),
                     or_zero(test.latency_bound_ms), or_zero(test.ttft_bound_ms), or_zero(test.tpot_bound_ms),
                     test.inputs, name_of(test.preprocess));
}

/// In samples of the mean size, since ranks draw texts of different lengths.
double rate_of(const records::RankRow& row, const TestResult& run) {
  if (row.duration_s <= 0) return 0;
  const double samples =
      run.per_sample_flops ? row.served_flops / *run.per_sample_flops : static_cast<double>(row.served);
  return samples / row.duration_s;
}

void add_test_figure(std::vector<Figure>& figures, const JobResult& job, const Runs& runs) {
  const TestResult& first = *runs.front();
  if (first.endpoint || first.accuracy) return;
  const auto count = static_cast<double>(runs.size());
  Figure figure{.name = first.settings.model, .work = work_of(first), .unit = "samples/s"};
  // A split model's rate depends on its links too.
  if (first.settings.rates_devices() && first.settings.tensor_parallel.value_or(1) == 1) {
    figure.cause = std::string(cause_of("")) + "; or too little CPU to feed it";
    for (const records::RankRow& row : first.ranks) {
      Sample sample{.rank = row.rank, .kind = kind_of(job.ranks.at(row.rank), first.settings.backend)};
      for (const TestResult* run : runs) sample.value += rate_of(run->ranks.at(row.rank), *run) / count;
      figure.samples.push_back(std::move(sample));
    }
  } else {
    const bool shows_capacity =
        first.settings.scenario == records::Scenario::offline || !first.search.empty();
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

double Figure::shortfall(double value, double expected) const {
  return (unit == "ms" ? value - expected : expected - value) / expected;
}

Finding Figure::finding(const Sample& sample, double expected, std::string_view source) const {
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

std::string kind_of(const records::RankInfo& rank, records::BackendKind backend) {
  if (backend == records::BackendKind::cuda) return rank.device;
  return fmt::format("{}, {} threads, {}", rank.cpu_model, rank.threads, name_of(backend));
}

std::vector<Figure> figures_of(const JobResult& job) {
  std::vector<Figure> figures;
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
  std::erase_if(figures, [](const Figure& figure) { return figure.samples.empty(); });
  return figures;
}

double high_median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace hpinfer::verdict

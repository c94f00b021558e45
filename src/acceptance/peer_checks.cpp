#include "acceptance/checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace hpinfer::acceptance {
namespace {

using records::Check;
using Samples = std::vector<const Sample*>;

constexpr std::string_view peers = "its peers' median of";
constexpr std::size_t fewest_for_statistics = 5;
/// A link's latency is a few microseconds, and varies with its distance.
constexpr double latency_gap = 1;
/// Two flows that share a link in the fabric get half of it each, which is no fault.
constexpr double gap_beyond_congestion = 0.6;

std::vector<double> values_of(const Samples& samples) {
  std::vector<double> values;
  values.reserve(samples.size());
  for (const Sample* sample : samples) values.push_back(sample->value);
  return values;
}

/// The gap from the median that is too large for chance, judging by the median absolute deviation.
double outlier_gap(std::vector<double> values, double median) {
  if (values.size() < fewest_for_statistics) return INFINITY;
  const double deviations = std::max(3.5, std::sqrt(2 * std::log(values.size())));
  for (double& value : values) value = std::abs(value - median);
  constexpr double deviation_per_mad = 1.4826;
  return deviations * deviation_per_mad * high_median(std::move(values)) / median;
}

void compare_samples(const ComparedFigure& figure, const Samples& samples, double gap, Findings& findings) {
  const Check check = figure.owner == Owner::device ? Check::device_peers : Check::link_peers;
  const std::vector<double> values = values_of(samples);
  const double median = high_median(values);
  if (figure.unit == "ms") gap = latency_gap;
  const double warning_gap = figure.only_warns ? gap : std::clamp(outlier_gap(values, median), gap / 3, gap);
  for (const Sample* sample : samples) {
    const double shortfall = figure.shortfall(sample->value, median);
    if (shortfall > gap && !figure.only_warns) {
      findings.fail(check, sample->rank, figure.finding(*sample, median, peers));
    } else if (shortfall > warning_gap) {
      findings.warn(check, sample->rank, figure.finding(*sample, median, peers));
    } else {
      findings.pass(check, sample->rank);
      if (sample->peer) findings.pass(check, *sample->peer);
    }
  }
}

std::map<std::string, Samples> by_kind(const ComparedFigure& figure) {
  std::map<std::string, Samples> kinds;
  for (const Sample& sample : figure.samples) kinds[sample.kind].push_back(&sample);
  std::erase_if(kinds, [](const auto& kind) { return kind.second.size() < 2; });
  return kinds;
}

/// One sample for each pair, of its slower direction. Within a node, the peers are the same pair elsewhere.
ComparedFigure pairs_of(const JobResult& job, const ProbeResult& probe, ProbeFigure measured) {
  std::map<std::pair<int, int>, Sample> pairs;
  for (const ProbeRow& row : probe.rows) {
    if (row.figure != measured || !row.bytes_per_s) continue;
    const auto [low, high] = std::minmax(row.rank, *row.peer);
    std::string kind = kind_of(job.ranks.at(low), probe.settings.backend) +
                       kind_of(job.ranks.at(high), probe.settings.backend);
    if (measured == ProbeFigure::link_within_node)
      kind += fmt::format(" {} {}", job.ranks[low].local_rank, job.ranks[high].local_rank);
    const Sample sample{row.rank, row.peer, *row.bytes_per_s, kind};
    Sample& slower = pairs.try_emplace({low, high}, sample).first->second;
    if (sample.value < slower.value) slower = sample;
  }
  ComparedFigure figure{Owner::link, format_as(measured), format_as(measured), "B/s"};
  for (const auto& [ends, sample] : pairs) figure.samples.push_back(sample);
  return figure;
}

void compare_pairs(const ComparedFigure& figure, double warning_gap, double failing_gap, Findings& findings) {
  std::set<int> named;
  for (const auto* suspects : {&findings.failures(), &findings.warnings()}) {
    for (const records::Suspect& suspect : *suspects) {
      if (suspect.check == Check::link_peers && suspect.figure == figure.name) named.insert(suspect.rank);
    }
  }
  for (const auto& [kind, samples] : by_kind(figure)) {
    const double median = high_median(values_of(samples));
    for (const Sample* pair : samples) {
      const double shortfall = figure.shortfall(pair->value, median);
      if (shortfall <= warning_gap || named.contains(pair->rank) || named.contains(*pair->peer)) continue;
      const Finding finding = figure.finding(*pair, median, peers);
      if (shortfall > failing_gap) {
        findings.fail(Check::link_peers, pair->rank, finding);
      } else {
        findings.warn(Check::link_peers, pair->rank, finding);
      }
    }
  }
}

}  // namespace

void check_peers(std::span<const ComparedFigure> figures, double gap, Findings& findings) {
  findings.explain(Check::device_peers,
                   "it takes two devices of one kind, and a probe or an Offline test with placement local");
  findings.explain(Check::link_peers, "it takes the links probe, and two links of one kind");
  for (const ComparedFigure& figure : figures) {
    if (figure.owner == Owner::system) continue;
    for (const auto& [kind, samples] : by_kind(figure)) compare_samples(figure, samples, gap, findings);
  }
}

void check_pairs(const JobResult& job, double gap, Findings& findings) {
  for (const ProbeResult& probe : job.probes) {
    ComparedFigure between = pairs_of(job, probe, ProbeFigure::link_between_nodes);
    between.cause = "a switch or cable between the two, or congestion; their other links are sound";
    compare_pairs(between, gap, std::max(gap, gap_beyond_congestion), findings);
    if (!is_gpu(probe.settings.backend)) continue;
    ComparedFigure within = pairs_of(job, probe, ProbeFigure::link_within_node);
    within.cause = "the NVLink or PCIe path between the two";
    compare_pairs(within, gap, gap, findings);
  }
}

}  // namespace hpinfer::acceptance

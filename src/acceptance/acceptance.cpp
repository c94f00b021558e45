#include "acceptance/acceptance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "acceptance/checks.hpp"
#include "records/text.hpp"

namespace hpinfer::acceptance {
namespace {

using records::Acceptance;
using records::Check;
using records::NodeCheck;
using records::Outcome;
using records::Suspect;

/// Which checks a node may not leave NOT CHECKED.
class Requirements {
 public:
  Requirements(const JobResult& job, const AcceptSettings& accept, std::span<const ComparedFigure> figures,
               const Findings& findings)
      : job_(job), accept_(accept), findings_(findings) {
    for (const RankInfo& rank : job.ranks) {
      if (!rank.pci_bus_id.empty()) with_gpus_.insert(rank.node);
    }
    for (const ComparedFigure& figure : figures) {
      if (figure.owner != Owner::device && figure.name != name_of(ProbeFigure::link_between_nodes)) continue;
      for (const Sample& sample : figure.samples) {
        (figure.owner == Owner::device ? devices_measured_ : links_measured_)
            .insert(job.ranks[sample.rank].node);
      }
    }
  }

  [[nodiscard]] bool required(Check check, int node) const {
    if (std::ranges::count(accept_.require, name_of(check)) > 0) return true;
    switch (check) {
      case Check::answers:
        return !job_.tests.empty();
      case Check::floors:
        return sets_floors();
      case Check::baseline:
        return !accept_.baseline.empty();
      case Check::power_limit:
      case Check::throttling:
        return with_gpus_.contains(node);
      // A speed that was compared with nothing has not passed.
      case Check::device_peers:
        return !judged(Check::device_nameplate, node) &&
               (devices_measured_.contains(node) ||
                !(links_measured_.contains(node) || findings_.checked(Check::link_peers, node)));
      case Check::link_peers:
        return links_measured_.contains(node) && !judged(Check::link_nameplate, node);
      default:
        return false;
    }
  }

 private:
  [[nodiscard]] bool judged(Check nameplate, int node) const {
    return std::ranges::any_of(std::array{nameplate, Check::floors, Check::baseline},
                               [&](Check check) { return findings_.checked(check, node); });
  }

  [[nodiscard]] bool sets_floors() const {
    return accept_.min_gemm_tflop_per_s || accept_.min_fp64_tflop_per_s || accept_.min_memory_bytes_per_s ||
           accept_.min_host_device_bytes_per_s || accept_.min_link_bytes_per_s ||
           accept_.max_link_latency_ms || accept_.min_all_reduce_bytes_per_s ||
           accept_.min_rserve_tflop_per_s || !accept_.model_floors.empty();
  }

  const JobResult& job_;
  const AcceptSettings& accept_;
  const Findings& findings_;
  std::set<int> with_gpus_;
  std::set<int> devices_measured_;
  std::set<int> links_measured_;
};

/// One entry for each part, in the order of ranks. Its first finding leads, and the others add their reasons.
std::vector<Suspect> by_part(const std::vector<Suspect>& findings) {
  std::map<std::tuple<unsigned, std::string, std::optional<int>>, Suspect> parts;
  for (const Suspect& finding : findings) {
    const auto [part, is_new] = parts.try_emplace({finding.rank, finding.part, finding.peer_rank}, finding);
    if (!is_new) part->second.reason += "; " + finding.reason;
  }
  std::vector<Suspect> suspects;
  suspects.reserve(parts.size());
  for (auto& [key, suspect] : parts) suspects.push_back(std::move(suspect));
  return suspects;
}

/// Slurm knows a node by its name without the domain.
std::string exclusion_list(const std::vector<Suspect>& suspects) {
  std::vector<std::string> hosts;
  for (const Suspect& suspect : suspects) {
    for (const std::string& host : {suspect.host, suspect.peer_host}) {
      if (!host.empty()) hosts.push_back(host.substr(0, host.find('.')));
    }
  }
  return records::host_list(hosts);
}

std::vector<std::string> gaps_of(const JobResult& job, const std::vector<NodeCheck>& checks) {
  std::map<Check, std::vector<const NodeCheck*>> missing;
  for (const NodeCheck& check : checks) {
    if (check.required && check.outcome == Outcome::not_checked) missing[check.check].push_back(&check);
  }
  std::vector<std::string> gaps;
  if (!job.complete) gaps.emplace_back("the job did not finish its plan");
  for (const auto& [check, nodes] : missing) {
    const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    gaps.push_back(fmt::format("{} is required, and was not checked on {}{}: {}", name_of(check),
                               nodes[0]->host, others, nodes[0]->detail));
  }
  return gaps;
}

records::Verdict verdict_of(const Acceptance& acceptance) {
  if (!acceptance.suspects.empty()) return records::Verdict::fail;
  if (!acceptance.gaps.empty()) return records::Verdict::incomplete;
  return acceptance.warnings.empty() ? records::Verdict::pass : records::Verdict::warn;
}

}  // namespace

Acceptance judge_acceptance(const JobResult& job, const AcceptSettings& accept,
                            const std::optional<Baseline>& baseline) {
  const std::vector<ComparedFigure> figures = figures_of(job);
  Findings findings(job);
  // Causes come before their symptoms, since a part's first finding gives its likely cause.
  check_data(job, findings);
  check_health(job, accept, findings);
  check_drift(job, accept.drift, findings);
  check_peers(figures, accept.peer_gap, findings);
  check_pairs(job, accept.peer_gap, findings);
  check_device_nameplate(job, accept, findings);
  check_link_nameplate(job, accept, findings);
  check_floors(figures, accept, findings);
  findings.explain(Check::baseline, "no --baseline was given");
  if (baseline) check_baseline(job, figures, *baseline, accept.baseline_gap, findings);

  Acceptance acceptance{.suspects = by_part(findings.failures()),
                        .warnings = by_part(findings.warnings()),
                        .checks = findings.node_checks(),
                        .settings = accept};
  const Requirements requirements(job, accept, figures, findings);
  for (NodeCheck& check : acceptance.checks) check.required = requirements.required(check.check, check.node);
  acceptance.gaps = gaps_of(job, acceptance.checks);
  acceptance.exclude = exclusion_list(acceptance.suspects);
  acceptance.verdict = verdict_of(acceptance);
  return acceptance;
}

}  // namespace hpinfer::acceptance

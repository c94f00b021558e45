#include "acceptance/findings.hpp"

namespace hpinfer::acceptance {
namespace {

using records::Check;
using records::Outcome;

constexpr std::size_t check_count = spellings(Check{}).size();

std::size_t index_of(Check check) { return static_cast<std::size_t>(check); }

}  // namespace

Findings::Findings(const JobResult& job)
    : job_(job), cells_(check_count, std::vector<Cell>(job.node_count)), explanations_(check_count) {}

void Findings::enter(Check check, int rank, Outcome outcome, const std::string& detail) {
  std::vector<Cell>& nodes = cells_[index_of(check)];
  const int first = rank < 0 ? 0 : job_.ranks.at(rank).node;
  for (int node = first; node < (rank < 0 ? job_.node_count : first + 1); ++node) {
    if (nodes.at(node).outcome < outcome) nodes[node] = {outcome, detail};
  }
}

records::Suspect Findings::suspect(Check check, int rank, const Finding& finding) const {
  const RankInfo none;
  const RankInfo& place = rank < 0 ? none : job_.ranks.at(rank);
  const bool names_device = finding.part == "device" || finding.part == "link";
  return {.rank = rank,
          .host = place.host,
          .device_uuid = names_device ? place.device_uuid : "",
          .pci_bus_id = names_device ? place.pci_bus_id : "",
          .part = rank < 0 ? "system" : finding.part,
          .peer_rank = finding.peer_rank,
          .peer_host = finding.peer_rank ? job_.ranks.at(*finding.peer_rank).host : "",
          .check = check,
          .figure = finding.figure,
          .measured = finding.measured,
          .expected = finding.expected,
          .unit = finding.unit,
          .reason = finding.reason,
          .cause = finding.cause};
}

void Findings::pass(Check check, int rank) { enter(check, rank, Outcome::pass, {}); }

void Findings::not_checked(Check check, int rank, const std::string& why) {
  enter(check, rank, Outcome::not_checked, why);
}

void Findings::explain(Check check, const std::string& why) { explanations_[index_of(check)] = why; }

void Findings::warn(Check check, int rank, const Finding& finding) {
  enter(check, rank, Outcome::warn, finding.reason);
  if (finding.peer_rank) enter(check, *finding.peer_rank, Outcome::warn, finding.reason);
  warnings_.push_back(suspect(check, rank, finding));
}

void Findings::fail(Check check, int rank, const Finding& finding) {
  enter(check, rank, Outcome::fail, finding.reason);
  if (finding.peer_rank) enter(check, *finding.peer_rank, Outcome::fail, finding.reason);
  failures_.push_back(suspect(check, rank, finding));
}

Outcome Findings::outcome(Check check, int node) const {
  return cells_[index_of(check)].at(node).outcome.value_or(Outcome::not_checked);
}

bool Findings::checked(Check check, int node) const { return outcome(check, node) != Outcome::not_checked; }

std::vector<records::NodeCheck> Findings::node_checks() const {
  std::vector<std::string> hosts(job_.node_count);
  for (const RankInfo& rank : job_.ranks) hosts.at(rank.node) = rank.host;
  std::vector<records::NodeCheck> checks;
  checks.reserve(hosts.size() * check_count);
  for (int node = 0; node < job_.node_count; ++node) {
    for (std::size_t check = 0; check < check_count; ++check) {
      const Cell& cell = cells_[check][node];
      checks.push_back({.node = node,
                        .host = hosts[node],
                        .check = static_cast<Check>(check),
                        .outcome = cell.outcome.value_or(Outcome::not_checked),
                        .detail = cell.outcome ? cell.detail : explanations_[check]});
    }
  }
  return checks;
}

}  // namespace hpinfer::acceptance

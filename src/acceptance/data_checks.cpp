#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "acceptance/checks.hpp"
#include "acceptance/figures.hpp"
#include "verdict/validity.hpp"

namespace hpinfer::acceptance {
namespace {

using records::Check;

constexpr const char* corrupt_device = "silent corruption in the device or its memory";
constexpr const char* corrupt_path = "silent corruption in an adapter, a cable or the memory at either end";

Finding counted_wrong(const std::string& figure, std::int64_t wrong, std::string reason, const char* cause) {
  return {.part = cause == corrupt_path ? "link" : "device",
          .figure = figure,
          .measured = wrong,
          .expected = 0,
          .unit = "wrong",
          .reason = std::move(reason),
          .cause = cause};
}

Finding wrong_in(const ProbeRow& row, const char* cause) {
  return counted_wrong(format_as(row.figure), row.wrong,
                       fmt::format("{} had {} wrong of {} checked", row.figure, row.wrong, row.checked),
                       cause);
}

/// A rank at the end of several bad links is at fault itself. Where there is just one, either end may be.
void check_links(const ProbeResult& probe, Findings& findings) {
  std::map<int, std::set<int>> bad_partners;
  for (const ProbeRow& row : probe.rows) {
    if (!is_of_one_link(row.figure)) continue;
    findings.pass(Check::link_data, row.rank);
    if (row.wrong == 0) continue;
    bad_partners[row.rank].insert(*row.peer);
    bad_partners[*row.peer].insert(row.rank);
  }
  for (const ProbeRow& row : probe.rows) {
    if (row.wrong == 0 || !is_of_one_link(row.figure)) continue;
    const std::size_t at_sender = bad_partners[row.rank].size();
    const std::size_t at_receiver = bad_partners[*row.peer].size();
    Finding finding = wrong_in(row, corrupt_path);
    finding.reason += fmt::format(", from rank {} to rank {}", row.rank, *row.peer);
    if (at_sender == 1 && at_receiver == 1) finding.peer_rank = row.peer;
    findings.fail(Check::link_data, at_receiver > at_sender ? *row.peer : row.rank, finding);
  }
}

void check_digests(const JobResult& job, const ProbeResult& probe, Findings& findings) {
  std::map<std::string, std::map<std::string, std::vector<const ProbeRow*>>> kinds;
  for (const ProbeRow& row : probe.rows) {
    kinds[format_as(row.figure) + kind_of(job.ranks.at(row.rank), probe.settings.backend)][row.digest]
        .push_back(&row);
  }
  for (const auto& [kind, digests] : kinds) {
    std::size_t devices = 0;
    for (const auto& [digest, rows] : digests) devices += rows.size();
    for (const auto& [digest, rows] : digests) {
      // Without a majority, there is no telling who is right.
      if (2 * rows.size() > devices) continue;
      for (const ProbeRow* row : rows) {
        findings.fail(Check::burn_in, row->rank,
                      {.figure = format_as(row->figure),
                       .reason = fmt::format("{} gave other bits than {} of the {} devices of its kind",
                                             row->figure, devices - rows.size(), devices),
                       .cause = std::string(corrupt_device) + ", or another library version"});
      }
    }
  }
}

std::set<int> ranks_failing(const Findings& findings, Check check) {
  std::set<int> ranks;
  for (const records::Suspect& suspect : findings.failures()) {
    if (suspect.check != check) continue;
    ranks.insert(suspect.rank);
    if (suspect.peer_rank) ranks.insert(*suspect.peer_rank);
  }
  return ranks;
}

void check_probe(const JobResult& job, const ProbeResult& probe, Findings& findings) {
  const bool burns = probe.settings.probe == Probe::burn;
  const bool moves_data = probe.settings.probe == Probe::collectives || probe.settings.probe == Probe::links;
  // What many ranks send at once passes through a link that is already known to be bad.
  const std::set<int> bad_ends = moves_data ? ranks_failing(findings, Check::link_data) : std::set<int>();
  const auto is_explained = [&](const ProbeRow& row) {
    return std::ranges::any_of(bad_ends, [&](int end) {
      const auto is_on_its_node = [&](int rank) { return job.ranks.at(rank).node == job.ranks.at(end).node; };
      return !row.peer || (end >= 0 && (is_on_its_node(row.rank) || is_on_its_node(*row.peer)));
    });
  };
  for (const ProbeRow& row : probe.rows) {
    if (is_of_one_link(row.figure)) continue;
    Check check = burns ? Check::burn_in : Check::answers;
    if (moves_data) check = Check::link_data;
    if (row.wrong > 0 && !is_explained(row)) {
      Finding finding = wrong_in(row, moves_data ? corrupt_path : corrupt_device);
      if (row.peer) finding.part = "node";
      finding.peer_rank = row.peer;
      findings.fail(check, row.rank, finding);
    } else if (row.checked > 0) {
      findings.pass(check, row.rank);
    }
  }
  if (burns) check_digests(job, probe, findings);
}

Finding wrong_answers_of(const RankRow& row, const TestResult& run) {
  const std::string& model = run.settings.model;
  if (const std::int64_t wrong = row.wrong_checksums + row.wrong_ids; wrong > 0) {
    return counted_wrong(model, wrong,
                         fmt::format("{} answers of {} were not for the input sent", wrong, model),
                         run.transport_route == "none" ? corrupt_device : corrupt_path);
  }
  const char* const cause = run.settings.splits_model()
                                ? "silent corruption here, in a rank that shares its model, or between them"
                                : corrupt_device;
  if (const std::int64_t wrong = row.wrong_receipts + row.wrong_handovers; wrong > 0) {
    return counted_wrong(
        model, wrong,
        fmt::format("{} failed the exact check of its experts or stages {} times", model, wrong), cause);
  }
  if (run.replay && row.pick_error > run.replay->pick_error_limit) {
    return {.figure = model + " pick error",
            .measured = row.pick_error,
            .expected = run.replay->pick_error_limit,
            .unit = "1",
            .reason = fmt::format("{} picked experts that its router does not favour", model),
            .cause = cause};
  }
  if (!verdict::answered_wrongly(row, run)) {
    return counted_wrong(model, row.wrong_before,
                         fmt::format("{} gave wrong answers before the timed run", model), corrupt_device);
  }
  return {.figure = model + " residual",
          .measured = row.residual,
          .expected = run.residual_limit,
          .unit = "1",
          .reason = fmt::format("{} has a residual of {:.3g} (limit {:g})", model, *row.residual,
                                *run.residual_limit),
          .cause = cause};
}

void check_run(const TestResult& run, const std::set<int>& bad_links, Findings& findings) {
  // A server is not to blame for input that was damaged on its way.
  std::set<int> cells_with_bad_links;
  for (const int rank : bad_links) {
    if (rank >= 0 && run.transport_route != "none") cells_with_bad_links.insert(run.ranks.at(rank).cell);
  }
  bool any_wrong = false;
  for (const RankRow& row : run.ranks) {
    const bool wrong = verdict::answered_wrongly(row, run) || row.wrong_before > 0;
    any_wrong |= wrong;
    if (!wrong) {
      findings.pass(Check::answers, row.rank);
    } else if (!cells_with_bad_links.contains(row.cell)) {
      findings.fail(Check::answers, row.rank, wrong_answers_of(row, run));
    }
  }
  if (!run.valid && !any_wrong) {
    findings.not_checked(Check::answers, -1,
                         fmt::format("test {} is INVALID: {}", run.test_index + 1, run.reasons.at(0)));
  }
}

}  // namespace

void check_data(const JobResult& job, Findings& findings) {
  findings.explain(Check::answers, "nothing that ran computes answers");
  findings.explain(Check::burn_in, "it takes the burn probe");
  findings.explain(Check::link_data, "it takes the links or collectives probe, and two ranks");
  for (const auto* probes : {&job.probes, &job.retested_probes}) {
    for (const ProbeResult& probe : *probes) check_links(probe, findings);
  }
  for (const auto* probes : {&job.probes, &job.retested_probes}) {
    for (const ProbeResult& probe : *probes) check_probe(job, probe, findings);
  }
  const std::set<int> bad_links = ranks_failing(findings, Check::link_data);
  for (const auto* runs : {&job.tests, &job.retests}) {
    for (const TestResult& run : *runs) {
      // The answers of outside servers say nothing of the ranks' hardware.
      if (!run.endpoint) check_run(run, bad_links, findings);
    }
  }
}

}  // namespace hpinfer::acceptance
